#include "capture/snapshot/leak_check.h"

#include <string.h>

#include "analysis/graph/leak_kinds.h"
#include "base/ranges.h"
#include "capture/snapshot/root_grades.h"
#include "heaps/ghc/ghc.h"
#include "heaps/mirror.h"
#include "heaps/pools.h"
#include "heaps/tracked.h"
#include "heaps/unwalked.h"
#include "ledger/layout/counters.h"

enum {
    SMALL_HEAP_BLOCKS = 1 << 15 /* is scanned by one thread */
};

static void set_ending_thread(struct heap *heap, const struct ledger_ending *ending)
{
    struct root_thread ender = {ending->tid, ending->registers[7], ending->thread_pointer,
                                .has_red_zone = ending->interrupted};
    memcpy(ender.registers, ending->registers, sizeof ender.registers);
    memcpy(ender.vector_words, ending->vector_words, sizeof ender.vector_words);
    VECTOR_EACH (thread, &heap->threads) {
        if (thread->tid == ending->tid) {
            ender.doubtful_registers = ending->interrupted ? thread->doubtful_registers : 0;
            *thread = ender;
            return;
        }
    }
    root_thread_vector_push(&heap->threads, ender);
}

/* Only the frames of a handler that is still running count. */
static void exclude_signal_stacks(struct heap *heap, const struct ledger_copy *ledger)
{
    for (uint32_t i = 1; i < ledger->counts[LEDGER_THREADS]; i++) {
        struct range dead = ledger->threads[i].signal_stack;
        VECTOR_EACH (thread, &heap->threads)
            if (range_contains(dead, thread->sp))
                dead.end = thread->sp - (thread->has_red_zone ? RED_ZONE_BYTES : 0);
        range_vector_push(&heap->not_roots, dead);
    }
}

static uint8_t *find_origins(const struct ledger_copy *ledger,
                             const struct known_module_vector *modules)
{
    uint8_t *origins = NEW_ARRAY(uint8_t, ledger->counts[LEDGER_SITES]);
    for (uint32_t site = 0; site < ledger->counts[LEDGER_SITES]; site++) {
        if (!ledger->sites[site].total_blocks || !ledger_site_live_blocks(&ledger->sites[site]))
            continue;
        uint32_t module = ledger_site_module(ledger, site);
        if (ledger->sites[site].allocator == ALLOCATOR_POOL)
            origins[site] = ORIGIN_POOL;
        else if (module && ledger->modules[module].is_loader)
            origins[site] = ORIGIN_LOADER;
        else if (known_module_trait(modules->items[module], HOLDS_RUST))
            origins[site] = ORIGIN_RUST;
    }
    if (ledger->header.layout.phase_address &&
        VECTOR_ANY(module, modules, known_module_trait(*module, HOLDS_RUST)))
        origins[LEDGER_EARLIER_SITE] = ORIGIN_RUST;
    return origins;
}

/* The table of live blocks can be read only once, so that also serves to split the memory. */
struct error *leak_check_read_heap(struct heap *heap, const struct standstill *standstill,
                                   const struct known_module_vector *modules,
                                   const struct residency *pages,
                                   struct resident_findings *resident)
{
    const struct ledger_header *header = &standstill->copy->header;
    if (header->attention & LEDGER_STOPPED)
        return error_new("the recording had stopped");
    heap->target = standstill->target;
    heap->ignored_conventions = header->ignored_conventions;
    heap_add_threads(heap);
    if (header->has_ended)
        set_ending_thread(heap, &header->ending);
    exclude_signal_stacks(heap, standstill->copy);
    AUTO(free) uint8_t *origins = find_origins(standstill->copy, modules);
    heap->site_origins = origins;
    SCOPED(tracked_places_deinit) struct tracked_places places = {0};
    struct error *error = tracked_heap_read(heap, standstill->copy, &places);
    SCOPED(range_vector_deinit) struct range_vector own = {0};
    range_vector_push_all(&own, &places.dowse);
    range_vector_push(&own, header->layout.own_heap);
    ranges_normalise(&own);
    struct range closures = ghc_find_heap_beside(heap->target, &own);
    range_vector_push(&heap->not_roots, closures);
    heap->has_closures = closures.end;
    if (!error && resident)
        resident_split(heap, standstill->copy, &places, pages, resident);
    error = error ? error : pools_join_heap(heap, standstill->copy);
    error = error ? error : heap_scan(heap);
    if (!error && unwalked_heap_exists(&header->layout))
        unwalked_grade_roots(heap);
    INVARIANT(error || heap_graph_is_valid(heap->graph));
    heap->site_origins = NULL;

    /* Memory that could not be read counted as zeros. */
    uint64_t word;
    if (target_read(heap->target, header->layout.leaves_address, &word, sizeof word))
        return error;
    if (error)
        error_destroy(error);
    return error_new("the process was killed while dowse read its heap");
}

static struct error *read_last_heap(struct heap *heap, const struct standstill *standstill,
                                    const struct known_module_vector *modules,
                                    struct resident_findings *resident)
{
    SCOPED(residency_deinit) struct residency pages = {0};
    resident_read_pages(standstill->target, standstill->copy, &pages);
    const struct ledger_header *header = &standstill->copy->header;
    if (header->has_ended && header->ending.offers_table) {
        target_release_thread(standstill->target, (pid_t)header->ending.tid);
        heap->table_read_to = &standstill->ledger->header->ending.table_read_to;
    }
    return leak_check_read_heap(heap, standstill, modules, &pages, resident);
}

/* Once the runtime has shut down, no closure is alive. */
static struct error *join_closures(struct snapshot *snapshot, struct target *target,
                                   const struct heap *heap, bool *is_approximate)
{
    if (!heap->has_closures)
        return NULL;
    SCOPED(ghc_runtime_deinit) struct ghc_runtime runtime;
    struct error *error = ghc_runtime_find(&runtime, target, heap);
    if (error || !runtime.heap.end)
        return error;
    ghc_drop_leftovers(snapshot, &runtime, target);
    if (!runtime.stable_pointers.end)
        return NULL;
    struct ghc_outcome outcome = {0};
    error = ghc_join(snapshot, &runtime, heap, NULL, &outcome);
    INVARIANT(error || heap_graph_is_valid(&snapshot->graph));
    *is_approximate = outcome.is_approximate || outcome.undecodable_count;
    return error;
}

/* GHC's runtime loses a few blocks of its own as it shuts down. */
static bool is_ghc_runtime_site(const struct ledger_copy *ledger,
                                const struct known_module_vector *modules, uint32_t site)
{
    struct known_module *module = modules->items[ledger_site_module(ledger, site)];
    if (!known_module_trait(module, HOLDS_GHC_RUNTIME))
        return false;
    uint64_t frame = ledger->nodes[ledger->sites[site].node].frame;
    struct code_place place = symbolizer_lookup(module->symbolizer, ledger_frame_address(frame));
    const char *function = place.frames->function;
    return function && strcmp(function, "stgMallocBytes") == 0;
}

static void excuse_ghc_runtime(const struct ledger_copy *ledger,
                               const struct known_module_vector *modules, struct amount *sums)
{
    for (uint32_t site = LEDGER_EARLIER_SITE + 1; site < ledger->counts[LEDGER_SITES]; site++) {
        struct amount *kinds = &sums[(size_t)site * LEAK_KIND_COUNT];
        for (unsigned kind = 0; kind < LEAK_REACHABLE; kind++) {
            if (kinds[kind].blocks && is_ghc_runtime_site(ledger, modules, site)) {
                amount_add(&kinds[LEAK_REACHABLE], kinds[kind]);
                kinds[kind] = (struct amount){0};
            }
        }
    }
}

/* NULL if the ledger has all that a leak check needs. */
static const char *why_impossible(const struct ledger_header *header)
{
    if (header->layout.malloc_is_bypassed)
        return "the program has its own allocator";
    if (header->layout.engine_stack_bytes && !header->layout.has_allocator_hooks)
        return "no allocator was found";
    return header->sample_bytes ? "only a sample of the blocks was recorded" : NULL;
}

static uint64_t count_live_blocks(const struct ledger_copy *ledger)
{
    uint64_t count = 0;
    for (uint32_t site = 0; site < ledger->counts[LEDGER_SITES]; site++)
        count +=
            ledger->sites[site].total_blocks ? ledger_site_live_blocks(&ledger->sites[site]) : 0;
    return count;
}

struct error *leak_check_run(const struct standstill *standstill,
                             const struct known_module_vector *modules, struct leak_vector *out,
                             bool *is_approximate, struct unread_memory_vector *unread,
                             struct resident_findings *resident)
{
    const char *why = why_impossible(&standstill->copy->header);
    if (why && resident)
        resident_find(standstill->target, standstill->copy, resident);
    if (why)
        return error_new("%s", why);
    SCOPED(snapshot_deinit) struct snapshot snapshot = {0};
    struct heap_graph *graph = &snapshot.graph;
    SCOPED(undefined_words_deinit) struct undefined_words undefined;
    SCOPED(heap_deinit) struct heap heap = {.graph = graph, .undefined = &undefined};
    const struct ledger_layout *layout = &standstill->copy->header.layout;
    if (!resident && count_live_blocks(standstill->copy) <= SMALL_HEAP_BLOCKS) {
        heap.part_objects = UINT32_MAX;
        undefined_words_open(&undefined, standstill->target, layout);
    } else {
        undefined_words_read(&undefined, standstill->target, layout);
    }
    struct error *error = resident ? read_last_heap(&heap, standstill, modules, resident)
                                   : leak_check_read_heap(&heap, standstill, modules, NULL, NULL);
    if (error || (error = join_closures(&snapshot, standstill->target, &heap, is_approximate)))
        return error;

    AUTO(free) uint8_t *kinds = root_grades_find_leak_kinds(&heap, modules);
    size_t cell_count = (size_t)standstill->copy->counts[LEDGER_SITES] * LEAK_KIND_COUNT;
    AUTO(free) struct amount *sums = memory_sparse_array(cell_count, sizeof *sums);
    for (uint32_t object = 0; object < graph->sites.count; object++)
        if (graph->sites.items[object] != NO_INDEX)
            amount_add(&sums[graph->sites.items[object] * LEAK_KIND_COUNT + kinds[object]],
                       (struct amount){graph->sizes.items[object], 1});
    VECTOR_EACH (whole, &heap.cut_objects) {
        uint32_t object = heap_graph_first_from(graph, whole->start);
        sums[graph->sites.items[object] * LEAK_KIND_COUNT + kinds[object]].bytes +=
            range_size(*whole) - graph->sizes.items[object];
    }
    excuse_ghc_runtime(standstill->copy, modules, sums);
    AUTO(free)
    uint64_t *indirect = memory_sparse_array(cell_count / LEAK_KIND_COUNT, sizeof *indirect);
    leak_kinds_charge_indirect(graph, kinds, indirect);
    for (size_t i = 0; i < cell_count; i++)
        if (sums[i].blocks)
            leak_vector_push(out, (struct leak){i / LEAK_KIND_COUNT, i % LEAK_KIND_COUNT, sums[i],
                                                i % LEAK_KIND_COUNT == LEAK_DEFINITE
                                                    ? indirect[i / LEAK_KIND_COUNT]
                                                    : 0});
    bool has_losses = false;
    VECTOR_EACH (leak, out)
        has_losses |= leak->kind != LEAK_REACHABLE;
    if (has_losses)
        unread_list(&heap, unread);
    return NULL;
}
