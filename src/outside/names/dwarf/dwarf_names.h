/* What DWARF calls a function. */
#pragma once

#include "names/dwarf/dwarf_lines.h"
#include "names/symbolizer.h"

/** The frame of the function at @entry, with no file or line. Decoded names are kept in @texts. */
struct source_frame dwarf_names_frame(struct line_context *lines, struct dwarf_place entry,
                                      struct strings *texts);
