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
