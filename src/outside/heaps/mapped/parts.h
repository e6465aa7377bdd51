/* Makes objects of the memory that a program has mapped for itself.
 *
 * Nothing records how the program has divided a mapping, but its pointers show it. So a *part*
 * starts wherever some word points, and reaches up to the next such place. Parts cover exactly the
 * pages that hold something, so memory that is only reserved costs nothing and counts as nothing.
 * Where nothing points to the pages after a gap, the part before the gap holds them. */
#pragma once

#include "heaps/mapped/regions.h"

/** Adds the parts of @runs to the graph, which heap_scan has made in detail. The roots that lay in
 *  them become their edges, each with the grade that it had. Drops any runs that it cannot take. */
struct error *mapped_parts_join(const struct heap *heap, struct mapped_run_vector *runs);
