/* What DWARF calls a function. */
#pragma once

#include "base/buffer.h"
#include "names/dwarf/dwarf_lines.h"

/** Unknown text is NULL. */
struct function_names {
    const char *name, *linkage_name;
    struct dwarf_place declaration; /* the entry whose parents give the name its path */
    struct source_line declared_at;
};

/** Gathers the names from @entry's chain of origins, through other units and files. */
struct function_names dwarf_names_gather(struct line_context *lines, struct dwarf_place entry);

/** Appends the namespaces, types and functions around @declaration, each followed by "::". It is
 *  for functions that have no linkage name, such as gcc's inlined lambdas. */
void dwarf_names_path(struct line_context *lines, struct dwarf_place declaration,
                      struct buffer *out);
