/* Gathers the modules, functions, locations and stacks of many recordings in one.
 *
 * An instruction is a build ID and an offset, wherever the file lay and was loaded. In a module
 * without a build ID it is a path and an offset, with the same function and line. Where one
 * recording has names and another lacks them, the names are kept. */
#pragma once

#include "recording/recording.h"

/** Fill in `sum`, and leave the rest zeroed. */
struct code_union {
    struct recording *sum;
    struct map modules, scopes, functions, locations, stacks;
    struct map declarations; /* of inlined functions */
};

/** For each index of a recording, the sum's. */
struct renumbering {
    uint32_t *modules, *functions, *locations, *stacks;
};

struct renumbering code_union_add(struct code_union *code, const struct recording *from);

/** The sum's number for a string of @from. */
static inline uint32_t code_union_string(struct code_union *code, const struct recording *from,
                                         uint32_t string)
{
    return strings_intern(&code->sum->strings, recording_text(from, string));
}

void code_union_deinit(struct code_union *code);
void renumbering_deinit(struct renumbering *renumbering);
