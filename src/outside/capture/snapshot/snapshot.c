#include "capture/snapshot/snapshot.h"

#include <inttypes.h>

#include "analysis/graph/leak_kinds.h"
#include "capture/import/caveats.h"
#include "capture/snapshot/leak_check.h"
#include "capture/snapshot/root_grades.h"
#include "capture/snapshot/stages.h"
#include "heaps/ghc/blocks.h"
#include "heaps/stacks/stacks.h"
#include "heaps/untracked.h"
#include "types/types.h"

static void announce(const struct snapshot_job *job, const char *work)
{
    if (job->options->on_stage)
        job->options->on_stage(work);
}

static void open_modules(struct snapshot_job *job)
{
    const struct snapshot_source *source = job->source;
    target_list_modules(source->target, &job->modules);
    VECTOR_EACH (module, &job->modules)
        known_module_vector_push(
            &job->files, module_cache_open_loaded(job->cache, module, job->options->search));
    for (uint32_t i = 0; source->counters && i < source->counters->counts[LEDGER_MODULES]; i++) {
        const struct ledger_module *module = &source->counters->modules[i];
        known_module_vector_push(
            &job->tracked,
            module->ready ? module_cache_open(job->cache, module, source->target->pid) : NULL);
    }
}

static struct error *read_tracked(struct snapshot_job *job, struct heap *heap, struct snapshot *out)
{
    const struct snapshot_source *source = job->source;
    const struct ledger_header *header = &source->counters->header;
    out->clock_us = header->clock_us;
    out->time_us = out->clock_us - min_u64(header->start_us, out->clock_us);
    for (uint32_t era = 0; era < header->era_count; era++)
        u32_vector_push(&out->era_stamps, header->era_stamps[era]);
    struct standstill standstill = {
        .ledger = source->ledger, .target = source->target, .copy = source->counters};
    heap->undefined = &source->undefined;
    announce(job, "Finding the blocks and their pointers");
    return leak_check_read_heap(heap, &standstill, &job->tracked);
}

static struct error *read_untracked(struct snapshot_job *job, struct heap *heap,
                                    struct snapshot *out)
{
    out->usable_sizes = true;
    heap_add_threads(heap);
    range_vector_push(&heap->not_roots, ghc_find_heap(heap->target));
    VECTOR_EACH (file, &job->files)
        if (known_module_trait(*file, HOLDS_RUST))
            heap->origin = ORIGIN_RUST;
    announce(job, "Finding the blocks");
    struct untracked_findings findings = untracked_heap_read(heap, &job->modules);
    struct error *error = snapshot_caveats_of_walk(job, &findings, heap_graph_count(heap->graph));
    announce(job, "Finding the pointers");
    return error ?: heap_scan(heap);
}

static void carry_types(const struct snapshot_job *job, const struct heap *heap,
                        struct snapshot *out)
{
    AUTO(free) struct symbolizer **symbolizers = NEW_ARRAY(struct symbolizer *, job->files.count);
    for (size_t i = 0; i < job->files.count; i++)
        symbolizers[i] = job->files.items[i]->symbolizer;
    SCOPED(buffer_deinit) struct buffer failures = {0};
    struct types_input input = {job->source->target, &job->modules, symbolizers,
                                job->options->search, &failures};
    types_carry(&input, &heap->stacks->borrowed, out, &job->recording->strings);
    caveats_note_missing_types(job->recording, &failures);
    root_grades_settle(heap, &input, out);
}

static void note_unread(const struct snapshot_job *job, const struct heap *heap)
{
    SCOPED(unread_deinit) struct unread_memory_vector unread = {0};
    unread_list(heap, &unread);
    if (!unread.count)
        return;
    AUTO(free) uint8_t *kinds = leak_kinds_find(heap->graph, NULL, NULL);
    bool has_losses = false;
    for (uint32_t object = 0; object < heap_graph_count(heap->graph); object++)
        has_losses |= kinds[object] != LEAK_REACHABLE;
    if (has_losses)
        unread_add_to(job->recording, &unread);
}

static void note_spare_pool_bytes(const struct snapshot_job *job, const struct heap *heap)
{
    if (heap->spare_pool_bytes >> 20)
        recording_warn(job->recording,
                       "A pool's blocks take the place of the block that they are cut from, so a "
                       "snapshot leaves out %" PRIu64 " MiB that pools have not handed out.",
                       heap->spare_pool_bytes >> 20);
}

/* What cannot be read is kept as zeros. */
static void keep_data(const struct target *target, struct snapshot *snapshot)
{
    const struct heap_graph *graph = &snapshot->graph;
    size_t bytes = VECTOR_SUM(size, &graph->sizes, *size);
    char *next = NEW_ARRAY(char, bytes);
    snapshot->data = (struct buffer){next, bytes, bytes};
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        target_read(target, graph->addresses.items[object], next, graph->sizes.items[object]);
        next += graph->sizes.items[object];
    }
}

struct error *snapshot_job_run(struct snapshot_job *job, struct snapshot *out)
{
    const struct snapshot_source *source = job->source;
    open_modules(job);
    snapshot_caveats_of_source(job);
    SCOPED(heap_deinit)
    struct heap heap = {.target = source->target, .graph = &out->graph, .detailed = true};
    struct error *error =
        source->counters ? read_tracked(job, &heap, out) : read_untracked(job, &heap, out);
    if (error)
        return error;
    announce(job, "Naming the roots");
    snapshot_roots_name(job, out);
    announce(job, "Following the types");
    carry_types(job, &heap, out);
    if ((error = haskell_join_snapshot(job, &heap, out)))
        return error;
    INVARIANT(heap_graph_is_valid(&out->graph));
    note_unread(job, &heap);
    note_spare_pool_bytes(job, &heap);
    if (job->options->keeps_data)
        keep_data(source->target, out);
    return NULL;
}

void snapshot_job_deinit(struct snapshot_job *job)
{
    target_module_vector_deinit(&job->modules);
    known_module_vector_deinit(&job->files);
    known_module_vector_deinit(&job->tracked);
}

void snapshot_renumber_sites(struct snapshot *snapshot, const uint32_t *sites, size_t site_count)
{
    VECTOR_EACH (site, &snapshot->graph.sites)
        *site = *site < site_count ? sites[*site] : NO_INDEX;
}
