/* A unit's line table: the names of its files, and the line of each instruction. */
#pragma once

#include "base/strings.h"
#include "names/dwarf/dwarf_unit.h"
#include "names/range_index.h"
#include "names/symbolizer.h"

/** What all the line tables of a module share. */
struct line_context {
    const struct elf_file *module;
    struct strings paths;
};

struct source_line {
    const char *file; /* or NULL; lives as long as the context */
    uint32_t line;    /* 0 if the compiler made the instruction for no one line */
    uint64_t end;     /* the addresses up to here have the same line; 0 if unknown */
};

/** The path of the file that the unit's entries call @number, or NULL. It is absolute unless the
 *  compiler was told to record a relative directory. */
const char *dwarf_lines_file(struct line_context *context, struct dwarf_unit *unit,
                             uint64_t number);

struct source_line dwarf_lines_find(struct line_context *context, struct dwarf_unit *unit,
                                    uint64_t address);

/** Whether the unit has a line table that describes no code. This is cheap. */
bool dwarf_lines_are_empty(const struct dwarf_unit *unit);

/** The ranges that the table describes. */
const struct range_index *dwarf_lines_ranges(struct line_context *context, struct dwarf_unit *unit);

/** The frame of the function at @entry, with no file or line. Decoded names are kept in @texts. */
struct source_frame dwarf_names_frame(struct line_context *lines, struct dwarf_place entry,
                                      struct strings *texts);
