/* The entry points that jemalloc, mimalloc and tcmalloc have besides the standard ones.
 *
 * Programs test for these names to learn which allocator they have, so the tracker must not define
 * them. It takes over the references to those that exist instead. */
#pragma once

#include <link.h>

/** The module that has such entry points, or NULL. */
const struct link_map *entry_points_module(void);

/** Once, when every module of the program's start has been relocated. */
void entry_points_take_over(void);
