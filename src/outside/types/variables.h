/* The variables that the walk starts from: static, thread-local and local ones. */
#pragma once

#include "types/walk.h"

struct variables;

struct variables *variables_create(struct walk *walk);
void variables_destroy(struct variables *variables);
DEFINE_CLEANUP(variables_destroy, struct variables)

/** Follows the static and thread-local variables that hold a root. */
void variables_follow_static(struct variables *variables);

/** Follows the parameters and local variables of every frame that hold a root. */
void variables_follow_local(struct variables *variables);

/** Names the roots that the walk has labelled, once it is over. */
void variables_name_roots(struct variables *variables, struct snapshot *snapshot,
                          struct strings *strings);

/** Marks the roots in static variables' arrays of bytes as doubtful, unless they are in the set
 *  @borrowed. The roots have their names. */
void variables_mark_leftovers(const struct variables *variables, struct snapshot *snapshot,
                              const struct range_vector *borrowed);
