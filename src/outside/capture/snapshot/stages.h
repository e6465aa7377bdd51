/* The parts of snapshot_job_run that have files of their own. */
#pragma once

#include "capture/snapshot/snapshot.h"
#include "heaps/heap.h"
#include "heaps/untracked.h"

/** If the process is a Haskell program, adds its closures to @snapshot, whose malloc half @heap has
 *  made and which is named, and notes in the recording what limits them. */
struct error *haskell_join_snapshot(struct snapshot_job *job, const struct heap *heap,
                                    struct snapshot *snapshot);

/** Warns of a cut core, files that differ from those that were loaded, and the like. */
void snapshot_caveats_of_source(const struct snapshot_job *job);

/** Whether all of malloc's memory and of dowse's has been found. What has not would pass for the
 *  program's own. */
bool snapshot_knows_other_memory(const struct snapshot_job *job,
                                 const struct untracked_findings *findings);

/** Warns of damage and of other allocators. Fails if there is nothing that dowse can read. */
struct error *snapshot_caveats_of_walk(const struct snapshot_job *job,
                                       const struct untracked_findings *findings,
                                       size_t block_count, bool has_mappings);

/** Gives @snapshot a name for each root of its graph. */
void snapshot_roots_name(const struct snapshot_job *job, struct snapshot *snapshot);
