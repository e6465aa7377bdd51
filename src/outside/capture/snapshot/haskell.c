/* The Haskell half of a snapshot. */
#include "capture/snapshot/stages.h"

#include <inttypes.h>

#include "heaps/ghc/ghc.h"

static struct symbolizer *find_module(void *context, uint64_t address, uint64_t *bias)
{
    const struct snapshot_job *job = context;
    uint32_t module = target_module_find(&job->modules, address);
    if (module == NO_INDEX)
        return NULL;
    *bias = job->modules.items[module].bias;
    return job->files.items[module]->symbolizer;
}

static void note_outcome(const struct snapshot_job *job, const struct ghc_build *build,
                         const struct ghc_outcome *outcome)
{
    if (!build->is_known)
        recording_warn(
            job->recording,
            "dowse does not know GHC %s. It read the heap as that of GHC %d.%d, which passed every "
            "check.",
            build->version, build->layout->version / 100, build->layout->version % 100);
    if (outcome->is_approximate)
        recording_warn(
            job->recording,
            "The Haskell heap is approximate: %s. What running code held is guessed from its "
            "registers, so some closures may be missing and some may be dead.",
            job->source->is_core
                ? "the core was made while Haskell code or the collector was running"
                : "the program was stopped or waiting, or went on without a pause and without "
                  "a garbage collection");
    if (outcome->undecodable_count)
        recording_warn(job->recording,
                       "%" PRIu64
                       " pointers in the Haskell heap lead to no closure. What lies behind them is "
                       "missing.",
                       outcome->undecodable_count);
    if (outcome->has_compressed_provenance)
        recording_warn(
            job->recording,
            "This GHC compresses what -finfo-table-map makes, which dowse cannot read. Build "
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
        recording_warn(
            job->recording,
            "The Haskell runtime has shut down, or has yet to start, so no closure is alive.");
        return NULL;
    }
    if (job->options->on_stage)
        job->options->on_stage("Finding the live closures");
    struct ghc_naming naming = {&job->recording->strings, find_module, job,
                                job->options->keeps_data};
    struct ghc_outcome outcome;
    error = ghc_join(snapshot, &runtime, heap, &naming, &outcome);
    if (error)
        return error;
    note_outcome(job, &runtime.build, &outcome);
    if (snapshot->resident.kernel_bytes)
        resident_measure_closures(snapshot, job->source->target, &job->source->resident);
    return NULL;
}
