/* The runtime keeps copies of registers long after they have lost their meaning. An address in one
 * would hide a leak. */
#include "heaps/ghc/ghc.h"

#include "heaps/address_index.h"
#include "heaps/ghc/safe_point.h"
#include "target/frames.h"

enum {
    /* Haskell code spills its registers to an area of the C stack, at the bottom of which a call to
     * C may have its arguments. */
    SPILL_AREA_BYTES = 16 << 10,
    ARGUMENT_BYTES = 128,
};

/* They end where the capability's own fields begin. */
static struct range saved_registers(const struct ghc_runtime *runtime, uint64_t capability)
{
    return range_at(capability, runtime->build.layout->capability.thread);
}

/* A safe call to C has moved all that is live to the Haskell stack. */
static void list_spill_areas(const struct ghc_runtime *runtime, const struct target *target,
                             struct range_vector *out)
{
    SCOPED(target_frame_vector_deinit) struct target_frame_vector frames = {0};
    target_list_frames(target, &runtime->modules, &frames);
    VECTOR_EACH (frame, &frames) {
        uint64_t sp = frame->registers[CFI_RSP];
        bool is_last = frame + 1 == frames.items + frames.count || frame[1].thread != frame->thread;
        if (is_last && range_contains(runtime->heap, frame->registers[CFI_RBP]))
            range_vector_push(out, (struct range){sp + ARGUMENT_BYTES, sp + SPILL_AREA_BYTES});
    }
}

static void drop_roots(struct snapshot *snapshot, const struct range_vector *areas)
{
    struct heap_root_vector *roots = &snapshot->graph.roots;
    struct root_name_vector *names = &snapshot->root_names;
    size_t kept = 0;
    for (size_t i = 0; i < roots->count; i++) {
        if (VECTOR_ANY(area, areas, range_contains(*area, roots->items[i].address)))
            continue;
        if (names->count)
            names->items[kept] = names->items[i];
        roots->items[kept++] = roots->items[i];
    }
    roots->count = kept;
    names->count = min_u64(names->count, kept);
}

/* Several capabilities are in blocks from malloc. An edge that leads back to its source holds
 * nothing. */
static void drop_edges(struct heap_graph *graph, const struct address_index *index,
                       const struct target *target, struct range registers)
{
    uint32_t edge = address_index_find(index, registers.start), block = edge_object(edge);
    for (; edge != NO_INDEX && registers.start < registers.end; registers.start += 8) {
        uint32_t leftover = address_index_find(index, target_word(target, registers.start));
        for (uint32_t i = graph->first_edges[block]; i < graph->first_edges[block + 1]; i++) {
            if (leftover != NO_INDEX &&
                edge_object(graph->edges.items[i]) == edge_object(leftover)) {
                graph->edges.items[i] = block;
                break;
            }
        }
    }
}

/* A runtime that has shut down no longer lists its capabilities, but may not have freed them. */
static void drop_from_unlisted(struct heap_graph *graph, const struct address_index *index,
                               const struct ghc_runtime *runtime, const struct target *target)
{
    for (uint32_t block = 0; block < heap_graph_count(graph); block++) {
        struct range registers = saved_registers(runtime, graph->addresses.items[block]);
        uint64_t bytes = graph->sizes.items[block];
        if (bytes > range_size(registers) && bytes < PAGE_BYTES &&
            ghc_is_capability(runtime, target, registers.start))
            drop_edges(graph, index, target, registers);
    }
}

void ghc_drop_leftovers(struct snapshot *snapshot, const struct ghc_runtime *runtime,
                        const struct target *target)
{
    SCOPED(range_vector_deinit) struct range_vector areas = {0};
    SCOPED(address_index_deinit) struct address_index index;
    address_index_init(&index, &snapshot->graph);
    VECTOR_EACH (capability, &runtime->capabilities) {
        range_vector_push(&areas, saved_registers(runtime, *capability));
        drop_edges(&snapshot->graph, &index, target, saved_registers(runtime, *capability));
    }
    if (!runtime->stable_pointers.end && runtime->build.layout->is_threaded)
        drop_from_unlisted(&snapshot->graph, &index, runtime, target);
    if (runtime->stable_pointers.end && ghc_is_at_safe_point(runtime, target))
        list_spill_areas(runtime, target, &areas);
    drop_roots(snapshot, &areas);
}
