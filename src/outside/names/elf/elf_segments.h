/* What the segments of an ELF file say by themselves, as the dynamic loader reads them. */
#pragma once

#include "names/elf/elf_file.h"

/** For a file whose section headers are cut off or removed: adds a section for each loaded segment
 *  and note, and for the dynamic symbols and .eh_frame. */
void elf_segments_reveal_sections(struct elf_file *file);

/** Whether the dynamic symbols define @name. It asks their hash table, so size does not matter. */
bool elf_segments_export(const struct elf_file *file, const char *name);
