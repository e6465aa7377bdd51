/* Finds the wrappers of the allocator in a recording's stacks, while their code is at hand. A
 * wrapper passes on a size that it was given, and returns the block. */
#pragma once

#include "capture/import/namer.h"

struct wrapper_finder;

/** Both must outlive the result. */
struct wrapper_finder *wrapper_finder_create(struct recording *recording, struct namer *namer);
void wrapper_finder_destroy(struct wrapper_finder *finder);

/** Sets `wrapping` in the frames of the site's stack, from the allocator outwards as far as they
 *  are wrappers. Each call is read only once. */
void wrapper_finder_study(struct wrapper_finder *finder, const struct site *site);
