/* The entry points that jemalloc, mimalloc and tcmalloc have besides the standard ones.
 *
 * Programs test for these names to learn which allocator they have, so the tracker must not define
 * them. It takes over the references to those that exist instead. */
#pragma once

#include <link.h>
#include <stdbool.h>

/** The library that is such an allocator and nothing else, or NULL. Any other may call those entry
 *  points itself, and is left to linked.h. Only valid before the program first calls dlopen. */
const struct link_map *entry_points_module(void);

/** Whether that has given @module. */
bool entry_points_are_in(const struct link_map *module);

/** Once, when every module of the program's start has been relocated. */
void entry_points_take_over(void);
