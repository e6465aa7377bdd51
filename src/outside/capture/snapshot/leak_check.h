/* The leak check of a tracked process that is about to end. */
#pragma once

#include "capture/import/module_cache.h"
#include "capture/snapshot/resident.h"
#include "capture/snapshot/standstill.h"
#include "capture/snapshot/unread.h"
#include "heaps/heap.h"
#include "recording/recording.h"

/** Fills heap->graph from a process at a standstill; @heap needs only its graph and `detailed` set.
 *  @modules has an item, perhaps NULL, for each module of the ledger. If the process has asked to
 *  end, the thread that did counts as it was before. Unless @resident is NULL, it gets the split of
 * @pages. */
struct error *leak_check_read_heap(struct heap *heap, const struct standstill *standstill,
                                   const struct known_module_vector *modules,
                                   const struct residency *pages,
                                   struct resident_findings *resident);

/** Appends the verdicts, with the sites as the ledger numbers them. Sets @is_approximate if a
 *  Haskell heap had to be read while its code was running. Fills @unread if a block is not
 *  reachable. Unless @resident is NULL, the process is about to end: that is then filled as by
 *  resident_find, and the process may give up its table of live blocks meanwhile. */
struct error *leak_check_run(const struct standstill *standstill,
                             const struct known_module_vector *modules, struct leak_vector *out,
                             bool *is_approximate, struct unread_memory_vector *unread,
                             struct resident_findings *resident);
