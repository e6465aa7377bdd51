/* A search among the thunks gives each its height: the most thunks on a path from it, going round
 * no cycle. Chains are then taken from the highest down. */
#include "analysis/census/thunk_chains.h"

#include <string.h>

#include "base/bits.h"

#define HEIGHT_OPEN NO_INDEX

struct chain_search {
    const struct snapshot *snapshot;
    uint64_t *is_thunk;          /* by object; cleared as chains are taken */
    uint32_t *heights, *nexts;   /* by object */
    struct u64_vector by_height; /* a height and an object */
};

static bool find_thunks(const struct inspection *inspection, uint64_t *is_thunk)
{
    const struct snapshot *snapshot = inspection->snapshot;
    AUTO(free) bool *by_type = NEW_ARRAY(bool, snapshot->types.count);
    for (size_t i = 0; i < snapshot->types.count; i++) {
        const char *closure =
            recording_text(inspection->recording, snapshot->types.items[i].closure);
        by_type[i] = closure && (starts_with(closure, "THUNK") || strcmp(closure, "AP") == 0 ||
                                 strcmp(closure, "AP_STACK") == 0);
    }
    bool any = false;
    for (uint32_t object = 0; object < snapshot->object_types.count; object++) {
        uint32_t type = snapshot->object_types.items[object];
        if (type != NO_INDEX && by_type[type]) {
            bits_add(is_thunk, object);
            any = true;
        }
    }
    return any;
}

static void settle(struct chain_search *search, uint32_t object)
{
    const struct heap_graph *graph = &search->snapshot->graph;
    uint32_t below = 0;
    for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++) {
        uint32_t target = edge_object(graph->edges.items[i]), height = search->heights[target];
        if (height != HEIGHT_OPEN && height > below) {
            below = height;
            search->nexts[object] = target;
        }
    }
    search->heights[object] = below + 1;
    if (below)
        u64_vector_push(&search->by_height, (uint64_t)(below + 1) << 32 | object);
}

/* A thunk is on the stack to be opened, and once open, to be settled. */
static void measure_from(struct chain_search *search, uint32_t start, struct u32_vector *stack)
{
    const uint32_t to_settle = UINT32_C(1) << 31;
    const struct heap_graph *graph = &search->snapshot->graph;
    for (u32_vector_push(stack, start); stack->count;) {
        uint32_t object = stack->items[--stack->count];
        if (object & to_settle) {
            settle(search, object & ~to_settle);
        } else if (!search->heights[object]) {
            search->heights[object] = HEIGHT_OPEN;
            u32_vector_push(stack, object | to_settle);
            for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++)
                if (bits_has(search->is_thunk, edge_object(graph->edges.items[i])))
                    u32_vector_push(stack, edge_object(graph->edges.items[i]));
        }
    }
}

/* Fills in the first three members. Its member is found by majority vote. */
static struct thunk_chains take_chain(struct chain_search *search, uint32_t head)
{
    const uint32_t *types = search->snapshot->object_types.items;
    struct thunk_chains chain = {.head = head, .member = head};
    for (uint32_t object = head, lead = 0; bits_has(search->is_thunk, object);) {
        bits_remove(search->is_thunk, object);
        amount_add(&chain.longest, (struct amount){search->snapshot->graph.sizes.items[object], 1});
        chain.member = lead ? chain.member : object;
        lead += types[object] == types[chain.member] ? 1 : -1;
        if (search->heights[object] > 1)
            object = search->nexts[object];
    }
    return chain;
}

static int compare_chains(const void *left, const void *right)
{
    const struct thunk_chains *a = left, *b = right;
    return compare_u64(b->longest.blocks, a->longest.blocks) ?: compare_u64(a->head, b->head);
}

static void take_chains(struct chain_search *search, struct thunk_chains_vector *out)
{
    SCOPED(map_deinit) struct map by_type = {0};
    VECTOR_SORT(&search->by_height, order_u64_falling);
    VECTOR_EACH (entry, &search->by_height) {
        struct thunk_chains chain = take_chain(search, (uint32_t)*entry);
        if (chain.longest.blocks < 2)
            continue;
        uint32_t type = search->snapshot->object_types.items[chain.member];
        struct thunk_chains *known = thunk_chains_vector_intern(out, &by_type, type, 0, chain);
        if (chain.longest.blocks > known->longest.blocks)
            *known = (struct thunk_chains){chain.head, chain.member, chain.longest,
                                           known->chain_count, known->all};
        known->chain_count++;
        amount_add(&known->all, chain.longest);
    }
    VECTOR_SORT(out, compare_chains);
}

void thunk_chains_find(const struct inspection *inspection, struct thunk_chains_vector *out)
{
    inspection_announce(inspection, "Following the thunks");
    uint32_t count = heap_graph_count(&inspection->snapshot->graph);
    AUTO(free) uint64_t *is_thunk = bits_create(count);
    if (!find_thunks(inspection, is_thunk))
        return;
    AUTO(free) uint32_t *heights = NEW_ARRAY(uint32_t, count);
    AUTO(free) uint32_t *nexts = NEW_ARRAY(uint32_t, count);
    SCOPED(u32_vector_deinit) struct u32_vector stack = {0};
    struct chain_search search = {inspection->snapshot, is_thunk, heights, nexts, {0}};
    for (uint32_t object = 0; object < count; object++)
        if (bits_has(is_thunk, object))
            measure_from(&search, object, &stack);
    take_chains(&search, out);
    u64_vector_deinit(&search.by_height);
}
