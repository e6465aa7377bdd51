/* The Haskell half of a snapshot. */
#pragma once

#include "capture/snapshot/snapshot.h"
#include "heaps/heap.h"

/** If the process is a Haskell program, adds its closures to @snapshot, whose malloc half @heap has
 *  made and which is named, and notes in the recording what limits them. */
struct error *haskell_join_snapshot(struct snapshot_job *job, const struct heap *heap,
                                    struct snapshot *snapshot);
