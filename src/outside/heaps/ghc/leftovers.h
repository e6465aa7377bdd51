/* The runtime keeps copies of registers long after they have lost their meaning. An address in one
 * would hide a leak. */
#pragma once

#include "heaps/ghc/runtime.h"
#include "recording/snapshot.h"

/** Takes those words out of the roots and edges of a snapshot that has no closures yet. */
void ghc_drop_leftovers(struct snapshot *snapshot, const struct ghc_runtime *runtime,
                        const struct target *target);
