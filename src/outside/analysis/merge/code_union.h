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

/** Returns the sum's index for each stack of @from. The caller frees the array. */
uint32_t *code_union_add(struct code_union *code, const struct recording *from);

void code_union_deinit(struct code_union *code);
