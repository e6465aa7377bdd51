#include "ledger/writer/site_index.h"

#include <errno.h>
#include <string.h>

#include "base/invariant.h"
#include "ledger/writer/private_memory.h"

enum {
    LARGEST_CLAIM_BYTES = 256 << 10
};

static uint32_t take_item(struct ledger_writer *writer, enum ledger_array array,
                          struct ledger_supply *supply)
{
    if (supply->next == supply->end) {
        size_t item_bytes = ledger_item_bytes(array);
        size_t bytes = max_u64(supply->last_claim * item_bytes * 2, PAGE_BYTES);
        uint32_t count = min_u64(min_u64(bytes, LARGEST_CLAIM_BYTES) / item_bytes,
                                 writer->capacities[array] / 16);
        uint32_t first = ledger_writer_claim(writer, array, count);
        if (!first)
            return 0;
        /* The last stays unused, so that the item after any other can be read. */
        *supply = (struct ledger_supply){first, first + count - 1, count};
    }
    return supply->next++;
}

static uint32_t remember(struct ledger_writer *writer, struct map *map, uint64_t key,
                         uint32_t subkey, uint32_t item)
{
    if (private_map_add(map, key, subkey, item))
        return item;
    ledger_writer_stop(writer, ENOMEM);
    return 0;
}

/* Most nodes lie just after their caller, and those need no entry in the map. */
static uint32_t intern_node(struct site_index *index, struct ledger_writer *writer, uint64_t frame,
                            uint32_t caller)
{
    if (!ledger_is_end(caller) && writer->nodes[caller + 1].frame == frame &&
        writer->nodes[caller + 1].caller == caller)
        return caller + 1;
    bool has_no_callee = caller + 1 == index->node_supply.next;
    uint32_t node = has_no_callee ? NO_INDEX : map_find(&index->nodes, frame, caller);
    if (node != NO_INDEX)
        return node;
    node = take_item(writer, LEDGER_NODES, &index->node_supply);
    if (!node)
        return 0;
    INVARIANT(!writer->nodes[node].caller && (ledger_is_end(caller) || caller < node));
    writer->nodes[node] = (struct ledger_node){.frame = frame, .caller = caller};
    return node == caller + 1 ? node : remember(writer, &index->nodes, frame, caller, node);
}

static uint32_t intern_stack(struct site_index *index, struct ledger_writer *writer,
                             const struct ledger_stack *stack)
{
    const uint64_t *outermost = &stack->frames[stack->count - 1];
    uint32_t comparable =
        stack->end == index->previous_end ? min_u64(stack->count, index->previous_count) : 0;
    uint32_t depth = 0;
    while (depth < comparable && index->previous[depth].frame == *(outermost - depth))
        depth++;
    uint32_t node = depth ? index->previous[depth - 1].node : stack->end;
    for (; depth < stack->count; depth++) {
        node = intern_node(index, writer, *(outermost - depth), node);
        if (!node)
            break;
        index->previous[depth].frame = *(outermost - depth);
        index->previous[depth].node = node;
    }
    index->previous_count = depth;
    index->previous_end = stack->end;
    return node;
}

static uint32_t intern_site(struct site_index *index, struct ledger_writer *writer, uint32_t node,
                            enum allocator allocator)
{
    uint32_t *first = &writer->nodes[node].site;
    if (*first && *first >> LEDGER_SITE_BITS == allocator)
        return *first % (1U << LEDGER_SITE_BITS);
    uint32_t site = map_find(&index->sites, node, allocator);
    if (site != NO_INDEX)
        return site;
    site = take_item(writer, LEDGER_SITES, &index->site_supply);
    if (!site)
        return 0;
    INVARIANT(!writer->sites[site].node);
    struct ledger_site fresh = ledger_site_of_key(allocator);
    fresh.thread = index->thread;
    fresh.node = node;
    writer->sites[site] = fresh;
    index->site_count++;
    if (*first)
        return remember(writer, &index->sites, node, allocator, site);
    *first = site | allocator << LEDGER_SITE_BITS;
    return site;
}

static bool site_is_for(const struct ledger_writer *writer, uint32_t site,
                        const struct ledger_stack *stack, uint32_t thread)
{
    uint32_t node = writer->sites[site].node;
    for (uint32_t i = 0; i < stack->count; i++, node = writer->nodes[node].caller)
        if (ledger_is_end(node) || writer->nodes[node].frame != stack->frames[i])
            return false;
    return node == stack->end && writer->sites[site].thread == thread;
}

uint32_t site_index_intern(struct site_index *index, struct ledger_writer *writer,
                           const struct ledger_stack *stack, enum allocator allocator)
{
    uint32_t node = intern_stack(index, writer, stack);
    uint32_t site = node ? intern_site(index, writer, node, allocator) : 0;
    INVARIANT(!site || site_is_for(writer, site, stack, index->thread));
    return site;
}

static void empty_supply(struct ledger_writer *writer, enum ledger_array array,
                         struct ledger_supply supply)
{
    memset(ledger_writer_item(writer, array, supply.next), 0,
           (supply.end - supply.next) * ledger_item_bytes(array));
}

void site_index_after_fork(const struct site_index *index, struct ledger_writer *writer)
{
    empty_supply(writer, LEDGER_NODES, index->node_supply);
    empty_supply(writer, LEDGER_SITES, index->site_supply);
}

void site_index_unlink_strays(struct ledger_writer *writer)
{
    for (uint32_t node = 1; node < writer->claimed[LEDGER_NODES]; node++) {
        uint32_t site = writer->nodes[node].site % (1U << LEDGER_SITE_BITS);
        if (site && (site >= writer->claimed[LEDGER_SITES] || writer->sites[site].node != node))
            writer->nodes[node].site = 0;
    }
}
