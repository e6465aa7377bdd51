/* The parts of a leak check against naive versions, on seeded random input. */
#include <string.h>

#include "analysis/graph/leak_kinds.h"
#include "base/ranges.h"
#include "heaps/address_index.h"
#include "ledger/layout/block_layout.h"
#include "ledger/layout/heap_total.h"
#include "unit.h"

enum {
    OBJECTS = 24,
    ROOT = OBJECTS,
    ADDRESSES = 200,
};

/* [0] follows every edge, and [1] only those to an object's start. */
typedef bool reach_table[2][OBJECTS + 1][OBJECTS + 1];

static uint32_t random_edge(uint64_t *seed, reach_table reaches, uint32_t from)
{
    uint32_t to = unit_random(seed) % OBJECTS;
    bool is_interior = unit_random(seed) % 4 == 0;
    reaches[0][from][to] = true;
    reaches[1][from][to] |= !is_interior;
    return to | (is_interior ? EDGE_INTERIOR : 0);
}

static void random_graph(uint64_t *seed, struct heap_graph *graph, reach_table reaches)
{
    graph->first_edges = NEW_ARRAY(uint32_t, OBJECTS + 1);
    for (uint32_t object = 0; object < OBJECTS; object++) {
        u64_vector_push(&graph->addresses, 16 * (uint64_t)object);
        u64_vector_push(&graph->sizes, 16);
        for (uint64_t count = unit_random(seed) % 3; count; count--)
            u32_vector_push(&graph->edges, random_edge(seed, reaches, object));
        graph->first_edges[object + 1] = graph->edges.count;
        reaches[0][object][object] = true;
    }
    for (uint64_t count = unit_random(seed) % 3; count; count--)
        heap_root_vector_push(&graph->roots,
                              (struct heap_root){.edge = random_edge(seed, reaches, ROOT)});
    for (size_t i = 0; i < (size_t)2 * OBJECTS * (OBJECTS + 1) * OBJECTS; i++) {
        size_t to = i % OBJECTS, from = i / OBJECTS % (OBJECTS + 1);
        size_t via = i / OBJECTS / (OBJECTS + 1) % OBJECTS,
               kind = i / OBJECTS / OBJECTS / (OBJECTS + 1);
        reaches[kind][from][to] |= reaches[kind][from][via] && reaches[kind][via][to];
    }
}

static void check_lost(const uint8_t *kinds, reach_table reaches, uint32_t object)
{
    unsigned heads = 0;
    bool is_first_group = true;
    for (uint32_t other = 0; other < OBJECTS; other++) {
        if (!reaches[0][other][object])
            continue;
        is_first_group &= reaches[0][object][other];
        heads += reaches[0][object][other] && kinds[other] == LEAK_DEFINITE;
    }
    assert_in_range(kinds[object], LEAK_DEFINITE, LEAK_INDIRECT);
    assert_int_equal(heads, is_first_group);
}

UNIT_TEST(leak_kinds_follow_their_definition)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < 300; round++) {
        SCOPED(heap_graph_deinit) struct heap_graph graph = {0};
        reach_table reaches = {0};
        random_graph(&seed, &graph, reaches);
        AUTO(free) uint8_t *kinds = leak_kinds_find(&graph, NULL, NULL);
        for (uint32_t object = 0; object < OBJECTS; object++) {
            if (reaches[0][ROOT][object])
                assert_int_equal(kinds[object],
                                 reaches[1][ROOT][object] ? LEAK_REACHABLE : LEAK_POSSIBLE);
            else
                check_lost(kinds, reaches, object);
        }
    }
}

static uint32_t naive_edge(const struct heap_graph *graph, uint64_t address)
{
    for (uint32_t i = 0; i < heap_graph_count(graph); i++)
        if (address - graph->addresses.items[i] < max_u64(graph->sizes.items[i], 1))
            return i | (address == graph->addresses.items[i] ? 0 : EDGE_INTERIOR);
    return NO_INDEX;
}

UNIT_TEST(the_index_finds_the_object_at_each_address)
{
    uint64_t seed = 2;
    for (unsigned round = 0; round < 30; round++) {
        SCOPED(heap_graph_deinit) struct heap_graph graph = {0};
        uint64_t next = UINT64_C(0x555500000000), alignment = round % 2 ? 8 : 16;
        for (unsigned i = 0; i < 60; i++) {
            next =
                align_up(next + (unit_random(&seed) >> (36 + unit_random(&seed) % 28)), alignment);
            uint64_t size = unit_random(&seed) >> (36 + unit_random(&seed) % 28);
            u64_vector_push(&graph.addresses, next);
            u64_vector_push(&graph.sizes, size);
            next += max_u64(size, 1);
        }
        SCOPED(address_index_deinit) struct address_index index;
        address_index_init(&index, &graph);
        for (uint32_t i = 0; i < heap_graph_count(&graph); i++) {
            uint64_t start = graph.addresses.items[i], size = graph.sizes.items[i];
            const uint64_t tried[] = {start - 1, start, start + size / 2, start + size - 1,
                                      start + size};
            for (size_t k = 0; k < ARRAY_COUNT(tried); k++)
                assert_int_equal(address_index_find(&index, tried[k]),
                                 naive_edge(&graph, tried[k]));
        }
    }
}

static void random_set(uint64_t *seed, struct range_vector *ranges, bool *has)
{
    for (uint64_t count = unit_random(seed) % 12; count; count--) {
        uint64_t start = unit_random(seed) % (ADDRESSES - 30), length = unit_random(seed) % 30;
        range_vector_push(ranges, (struct range){start, start + length});
        memset(has + start, true, length);
    }
    ranges_normalise(ranges);
}

UNIT_TEST(ranges_subtract_as_sets_do)
{
    uint64_t seed = 3;
    for (unsigned round = 0; round < 300; round++) {
        SCOPED(range_vector_deinit) struct range_vector ranges = {0};
        SCOPED(range_vector_deinit) struct range_vector taken = {0};
        bool had[ADDRESSES] = {0}, was_taken[ADDRESSES] = {0};
        random_set(&seed, &ranges, had);
        random_set(&seed, &taken, was_taken);
        uint64_t removed = ranges_subtract(&ranges, &taken);
        size_t cursor = 0;
        for (uint64_t i = 0; i < ADDRESSES; i++) {
            assert_int_equal(ranges_overlap(&ranges, (struct range){i, i + 1}, &cursor),
                             had[i] && !was_taken[i]);
            removed -= had[i] && was_taken[i];
        }
        assert_int_equal(removed, 0);
    }
}

UNIT_TEST(a_block_comes_back_from_its_entry)
{
    uint64_t seed = 4;
    for (unsigned round = 0; round < 10000; round++) {
        struct live_block block = {unit_random(&seed) >> 17,
                                   unit_random(&seed) >> (20 + unit_random(&seed) % 44),
                                   1 + unit_random(&seed) % ((1U << LEDGER_SITE_BITS) - 1),
                                   unit_random(&seed) % (1U << LEDGER_STAMP_BITS)};
        unsigned level = block_level_for(block.size_bytes);
        const uint64_t entry[] = {block_entry_pack(level, &block), block.size_bytes};
        struct live_block found = block_entry_unpack(level, entry, block.address);
        assert_memory_equal(&found, &block, sizeof block);
    }
}

UNIT_TEST(stamps_rise_and_stay_close_for_years)
{
    uint32_t previous = 0;
    for (uint64_t time_us = 1; time_us < UINT64_C(1) << 48; time_us += time_us / 1000 + 1) {
        uint32_t stamp = ledger_stamp_at(time_us);
        assert_in_range(stamp, previous, (1U << LEDGER_STAMP_BITS) - 1);
        assert_in_range(time_us - ledger_stamp_time_us(stamp), 0, 1000 + time_us / 32768);
        previous = stamp;
    }
}

UNIT_TEST(credit_leaves_the_peak_exact)
{
    enum {
        THREADS = LEDGER_CREDITORS + 4,
        SLOTS = 500
    };
    AUTO(free) struct ledger_header *ledger = NEW(struct ledger_header);
    ledger->arrays[LEDGER_THREADS].count = THREADS;
    uint64_t seed = 5, sizes[SLOTS] = {0}, live = 0, peak = 0;
    for (unsigned step = 0; step < 100000; step++) {
        uint32_t thread = 1 + unit_random(&seed) % (step % 2 ? 3 : THREADS - 1);
        uint64_t *size = &sizes[unit_random(&seed) % SLOTS];
        heap_total_subtract(ledger, thread, *size);
        live -= *size;
        *size = unit_random(&seed) % (1000 + step / 50);
        heap_total_add(ledger, thread, *size);
        peak = max_u64(peak, live += *size);
        assert_int_equal(ledger->peak_bytes, peak);
        assert_int_equal(heap_total_live_bytes(ledger), live);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leak_kinds_follow_their_definition),
        cmocka_unit_test(the_index_finds_the_object_at_each_address),
        cmocka_unit_test(ranges_subtract_as_sets_do),
        cmocka_unit_test(a_block_comes_back_from_its_entry),
        cmocka_unit_test(stamps_rise_and_stay_close_for_years),
        cmocka_unit_test(credit_leaves_the_peak_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
