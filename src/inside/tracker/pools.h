/* The listener of dowse.h. A pool's blocks lie within malloc's or within a mapping, so they have a
 * table of their own, and are no part of the heap's totals. */
#pragma once

/** Counts what the child has inherited. */
void pools_after_fork(void);
