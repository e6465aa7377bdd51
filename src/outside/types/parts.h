/* What types say of the parts of mappings, whose sizes are only guessed; see heaps/mapped/parts.h.
 */
#pragma once

#include "base/ranges.h"
#include "types/walk.h"

/** Whether @object is such a part. */
static inline bool parts_include(const struct walk *walk, uint32_t object)
{
    return ranges_find(walk->mappings, walk->graph->addresses.items[object]);
}

/** For a @pointer to a value that is larger than its object. A pointer to a member has cut such a
 *  value in two, so the object takes in the parts that the value covers. Those are left with no
 * size and no edges. False if the value cannot be there. */
bool parts_make_room(struct walk *walk, const struct pointer *pointer);
