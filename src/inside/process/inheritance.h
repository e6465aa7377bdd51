/* What the child of a fork has inherited, which it must count in its new ledger.
 *
 * The parent's counters are shared memory, and move on while the child copies them. The table of
 * live blocks is frozen by the fork, but is slow to count if it is large. So the parent of a large
 * heap first takes a private tally of its sites. The child uses that if it finds that no thread has
 * touched the heap since, and otherwise counts the table. */
#pragma once

#include "process/process.h"

/** Just before a fork. Other threads are asked to leave the heap alone from here on. */
void inheritance_prepare(void);

/** In the parent, after the fork or its failure. */
void inheritance_release(void);

/** For a thread that has found LEDGER_FORKING. It never waits for long, since it may hold a lock
 *  that the fork needs. */
void inheritance_wait(void);

/** In the child, whose counters are at zero. @count is for blocks that are counted one by one. */
void inheritance_count(block_counter *count);
