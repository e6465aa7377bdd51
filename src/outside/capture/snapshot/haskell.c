#include "capture/snapshot/haskell.h"

#include <inttypes.h>

#include "capture/import/caveats.h"
#include "heaps/ghc/ghc.h"
#include "heaps/ghc/leftovers.h"

#define WARN(job, ...) caveats_note((job)->recording, &(job)->recording->warnings, __VA_ARGS__)

static struct symbolizer *find_module(void *context, uint64_t address, uint64_t *bias)
{
    const struct snapshot_job *job = context;
    for (size_t i = 0; i < job->modules.count; i++) {
        if (range_contains(job->modules.items[i].range, address)) {
            *bias = job->modules.items[i].bias;
            return job->files.items[i]->symbolizer;
        }
    }
    return NULL;
}

static void note_outcome(const struct snapshot_job *job, const struct ghc_build *build,
                         const struct ghc_outcome *outcome)
{
    if (!build->is_known)
        WARN(
            job,
            "dowse does not know GHC %s. It read the heap as that of GHC %d.%d, which passed every "
            "check.",
            build->version, build->layout->version / 100, build->layout->version % 100);
    if (outcome->is_approximate)
        WARN(job,
             "The Haskell heap is approximate: %s. What running code held is guessed from its "
             "registers, so some closures may be missing and some may be dead.",
             job->source->is_core
                 ? "the core was made while Haskell code or the collector was running"
                 : "the program was stopped or waiting, or went on without a pause and without "
                   "a garbage collection");
    if (outcome->undecodable_count)
        WARN(job,
             "%" PRIu64
             " pointers in the Haskell heap lead to no closure. What lies behind them is "
             "missing.",
             outcome->undecodable_count);
    if (outcome->has_compressed_provenance)
        WARN(job, "This GHC compresses what -finfo-table-map makes, which dowse cannot read. Build "
                  "with -g for source locations.");
}

struct error *haskell_join_snapshot(struct snapshot_job *job, const struct heap *heap,
                                    struct snapshot *snapshot)
{
    SCOPED(ghc_runtime_deinit) struct ghc_runtime runtime;
    struct error *error = ghc_runtime_find(&runtime, job->source->target, heap);
    if (error || !runtime.heap.end)
        return error;
    ghc_drop_leftovers(snapshot, &runtime, job->source->target);
    if (!runtime.stable_pointers.end) {
        WARN(job,
             "The Haskell runtime has shut down, or has yet to start, so no closure is alive.");
        return NULL;
    }
    if (job->options->on_stage)
        job->options->on_stage("Finding the live closures");
    struct ghc_naming naming = {&job->recording->strings, find_module, job,
                                job->options->keeps_data};
    struct ghc_outcome outcome;
    if ((error = ghc_join(snapshot, &runtime, heap, &naming, &outcome)))
        return error;
    note_outcome(job, &runtime.build, &outcome);
    return NULL;
}
