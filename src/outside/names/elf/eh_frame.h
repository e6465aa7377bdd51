/* The bounds of functions as .eh_frame gives them, which stripping leaves in place. */
#pragma once

#include "names/elf/elf_file.h"
#include "names/range_index.h"

/** Adds the range of each frame description in @file to @out, and sorts it. */
void eh_frame_index(const struct elf_file *file, struct range_index *out);
