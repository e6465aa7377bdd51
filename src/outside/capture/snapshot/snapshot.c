#include "capture/snapshot/snapshot.h"

#include <inttypes.h>

#include "analysis/graph/leak_kinds.h"
#include "capture/import/caveats.h"
#include "capture/snapshot/leak_check.h"
#include "capture/snapshot/mapped_parts.h"
#include "capture/snapshot/outside_texts.h"
#include "capture/snapshot/root_grades.h"
#include "capture/snapshot/stages.h"
#include "heaps/ghc/blocks.h"
#include "heaps/mapped/parts.h"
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

static struct error *add_mappings(const struct snapshot_job *job, const struct heap *heap,
                                  const struct range_vector *regions, struct snapshot *out)
{
    const struct snapshot_source *source = job->source;
    if (!regions->count || job->options->skips_mappings)
        return NULL;
    announce(job, "Dividing the program's own mappings");
    SCOPED(mapped_run_vector_deinit) struct mapped_run_vector runs = {0};
    mapped_runs_find(source->target, regions, &source->resident.pages, source->is_core, &runs);
    struct error *error = mapped_parts_join(heap, &runs);
    VECTOR_EACH (run, &runs)
        range_vector_push(&out->mappings, run->range);
    return error;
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
    /* The engine's heap and tables are nothing like the program's own would be. */
    struct error *error = leak_check_read_heap(heap, &standstill, &job->tracked, &source->resident,
                                               header->layout.own_heap.end ? NULL : &job->resident);
    if (error)
        return error;
    out->resident = job->resident.split;
    SCOPED(range_vector_deinit) struct range_vector regions = {0};
    mapped_regions_find(heap, true, &regions);
    return add_mappings(job, heap, &regions, out);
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
    size_t block_count = heap_graph_count(heap->graph);
    announce(job, "Finding the pointers");
    struct error *error = heap_scan(heap);
    if (error)
        return error;
    SCOPED(range_vector_deinit) struct range_vector regions = {0};
    if (snapshot_knows_other_memory(job, &findings))
        mapped_regions_find(heap, false, &regions);
    ranges_subtract(&regions, &job->source->tracker_memory);
    out->resident = resident_split_untracked(heap, &regions, &job->source->tracker_memory,
                                             &job->source->resident);
    out->resident.is_estimate = job->source->is_core;
    return add_mappings(job, heap, &regions, out)
               ?: snapshot_caveats_of_walk(job, &findings, block_count, out->mappings.count);
}

static struct error *carry_types(const struct snapshot_job *job, const struct heap *heap,
                                 struct snapshot *out)
{
    AUTO(free) struct symbolizer **symbolizers = NEW_ARRAY(struct symbolizer *, job->files.count);
    for (size_t i = 0; i < job->files.count; i++)
        symbolizers[i] = job->files.items[i]->symbolizer;
    SCOPED(buffer_deinit) struct buffer failures = {0};
    struct types_input input = {job->source->target, &job->modules, symbolizers,
                                job->options->search, &failures};
    SCOPED(range_vector_deinit) struct range_vector trusted = {0};
    range_vector_push_all(&trusted, &heap->stacks->borrowed);
    mapped_parts_list_trusted(out, &trusted);
    ranges_normalise(&trusted);
    struct type_options options = {job->options->keeps_data, &job->options->casts};
    struct error *error = types_carry(&input, options, &trusted, out, &job->recording->strings);
    if (error)
        return error;
    caveats_note_missing_types(job->recording, &failures);
    root_grades_settle(heap, &input, out);
    return NULL;
}

static void note_unread(const struct snapshot_job *job, const struct heap *heap,
                        const struct snapshot *snapshot)
{
    SCOPED(unread_deinit) struct unread_memory_vector unread = {0};
    unread_list(heap, &unread);
    if (!unread.count)
        return;
    AUTO(free) uint8_t *kinds = leak_kinds_find(heap->graph, NULL, NULL);
    bool has_losses = false;
    for (uint32_t object = 0; object < heap_graph_count(heap->graph); object++)
        has_losses |= kinds[object] != LEAK_REACHABLE && !snapshot_is_mapped(snapshot, object);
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
    if ((error = carry_types(job, &heap, out)))
        return error;
    mapped_parts_settle(out, &job->recording->strings);
    if ((error = haskell_join_snapshot(job, &heap, out)))
        return error;
    mapped_parts_keep_alive(out, &job->recording->strings);
    INVARIANT(heap_graph_is_valid(&out->graph));
    note_unread(job, &heap, out);
    note_spare_pool_bytes(job, &heap);
    if (job->options->keeps_data) {
        keep_data(source->target, out);
        outside_texts_keep(source->target, job->recording, out);
    }
    return NULL;
}

void snapshot_job_deinit(struct snapshot_job *job)
{
    target_module_vector_deinit(&job->modules);
    known_module_vector_deinit(&job->files);
    known_module_vector_deinit(&job->tracked);
    free(job->resident.mapped_by_site);
}

void snapshot_renumber_sites(struct snapshot *snapshot, const uint32_t *sites, size_t site_count)
{
    VECTOR_EACH (site, &snapshot->graph.sites)
        *site = *site < site_count ? sites[*site] : NO_INDEX;
    uint32_t *trapping = &snapshot->resident.trapping_site;
    if (snapshot->resident.trapped_bytes)
        *trapping = *trapping < site_count ? sites[*trapping] : NO_INDEX;
}
