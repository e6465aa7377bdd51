/* Carries the DWARF types of a program's variables along its heap graph. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"
#include "names/symbolizer.h"
#include "recording/snapshot.h"
#include "target/modules.h"

struct types_input {
    const struct target *target;
    const struct target_module_vector *modules;
    struct symbolizer *const *symbolizers; /* one for each module, NULL if it has no file */
    const struct debug_search *search;     /* or NULL */
    struct buffer *failures; /* or NULL: gets "; " and the cause for each unreadable DWARF file */
};

/** What the user has asked of a snapshot's types. */
struct type_options {
    bool keeps_values;               /* fill `data_types`, `data_fields` and `data_parts` too */
    const struct text_vector *casts; /* each is TYPE.FIELD=TYPE */
};

/** An error unless @text has the form of a cast. */
struct error *types_check_cast(const char *text);

/** Fills `object_types`, `types` and `edge_labels` of @snapshot, whose graph was scanned in detail
 *  from the target, and clears EDGE_INTERIOR where a type proves that the pointer owns.
 *  Sets EDGE_DOUBTFUL on words in arrays of bytes, except in frames and in the set @borrowed.
 *
 *  `root_names` has an item for each root already; those that a variable explains are replaced.
 *  A thread-local variable that lies in a block is appended as a root. Text goes into @strings.
 *  What has no debug information stays as it was. Only a cast can fail. */
struct error *types_carry(const struct types_input *input, struct type_options options,
                          const struct range_vector *borrowed, struct snapshot *snapshot,
                          struct strings *strings);
