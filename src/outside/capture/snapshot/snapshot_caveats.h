/* Says what a snapshot lacks or may have wrong, and what can be trusted all the same. */
#pragma once

#include "capture/snapshot/snapshot.h"
#include "heaps/untracked.h"

/** Warns of a cut core, files that differ from those that were loaded, and the like. */
void snapshot_caveats_of_source(const struct snapshot_job *job);

/** Warns of damage and of other allocators. Fails if there is no heap that dowse can read. */
struct error *snapshot_caveats_of_walk(const struct snapshot_job *job,
                                       const struct untracked_findings *findings,
                                       size_t block_count);
