/* The scan of a heap that lies in this process, against a naive one, on seeded random input. */
#include <sched.h>
#include <string.h>

#include "heaps/heap.h"
#include "unit.h"

enum {
    OBJECTS = 3000,
    MOST_WORDS = 12,
    /* The first word of each place stays zero, so that no object looks like a known owner's. */
    PLACE_WORDS = MOST_WORDS + 2,
};

static _Alignas(16) uint64_t places[OBJECTS][PLACE_WORDS];

static size_t read_places(const struct target *target, uint64_t address, void *out, size_t bytes)
{
    (void)target;
    uint64_t offset = address - (uintptr_t)places;
    if (offset >= sizeof places)
        return 0;
    bytes = min_u64(bytes, sizeof places - offset);
    memcpy(out, (const char *)places + offset, bytes);
    return bytes;
}

static void fill_places(uint64_t *seed, struct heap_graph *graph, struct heap_graph *expected)
{
    expected->first_edges = NEW_ARRAY(uint32_t, OBJECTS + 1);
    for (uint32_t object = 0; object < OBJECTS; object++) {
        uint32_t words = 1 + unit_random(seed) % MOST_WORDS;
        u64_vector_push(&graph->addresses, (uintptr_t)places[object]);
        u64_vector_push(&graph->sizes, words * UINT64_C(8));
        for (uint32_t word = 1; word < words; word++) {
            uint32_t to = unit_random(seed) % OBJECTS, offset = unit_random(seed) % 3 ? 0 : 3;
            places[object][word] = (uintptr_t)places[to] + offset;
            if (to == object)
                continue;
            u32_vector_push(&expected->edges, offset ? to | EDGE_INTERIOR : to);
            u32_vector_push(&expected->edge_words, word);
        }
        expected->first_edges[object + 1] = expected->edges.count;
    }
}

static void check_scan(uint32_t part_objects)
{
    static const struct target_operations operations = {.read = read_places};
    uint64_t seed = 1;
    SCOPED(heap_graph_deinit) struct heap_graph graph = {0};
    SCOPED(heap_graph_deinit) struct heap_graph expected = {0};
    fill_places(&seed, &graph, &expected);
    SCOPED(heap_deinit)
    struct heap heap = {.target = &(struct target){.operations = &operations},
                        .graph = &graph,
                        .part_objects = part_objects,
                        .detailed = true};
    assert_null(heap_scan(&heap));
    size_t bytes = expected.edges.count * sizeof(uint32_t);
    assert_int_equal(graph.edges.count, expected.edges.count);
    assert_memory_equal(graph.first_edges, expected.first_edges, (OBJECTS + 1) * sizeof(uint32_t));
    assert_memory_equal(graph.edges.items, expected.edges.items, bytes);
    assert_memory_equal(graph.edge_words.items, expected.edge_words.items, bytes);
}

UNIT_TEST(the_scan_is_the_same_for_any_parts_on_any_number_of_cores)
{
    static const uint32_t part_sizes[] = {0, OBJECTS / 2, OBJECTS / 3 + 1, OBJECTS / 64, 1};
    cpu_set_t allowed, used;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    CPU_ZERO(&used);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &allowed))
            continue;
        CPU_SET(core, &used);
        assert_int_equal(sched_setaffinity(0, sizeof used, &used), 0);
        for (size_t i = 0; i < ARRAY_COUNT(part_sizes); i++)
            check_scan(part_sizes[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scan_is_the_same_for_any_parts_on_any_number_of_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
