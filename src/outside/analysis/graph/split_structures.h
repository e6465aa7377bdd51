/* A cursor that points into a long list or tree is the nearest root of all that lies behind it, and
 * would own a different part in each snapshot. Such a structure goes whole to the owner of its
 * head.
 */
#pragma once

#include "analysis/graph/owners.h"

/** Looks for structures that @owners divide among them by equally strong paths, given @all their
 * crossings. Returns what a second search needs as its `reserved`, which the caller frees, or NULL
 * if there is none. */
uint32_t *split_structures_reserve(const struct owners *owners, const struct crossing_vector *all);
