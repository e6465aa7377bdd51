/* Dominators, shortest paths and the snapshot's chunks, on seeded random graphs. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analysis/graph/holder_tree.h"
#include "analysis/graph/retainers.h"

#include "recording/file.h"
#include "recording/packed.h"
#include "unit.h"

enum {
    MOST_HOLDERS = 6
};

static struct snapshot *add_snapshot(struct recording *recording, uint32_t count)
{
    snapshot_vector_push(&recording->snapshots, (struct snapshot){.usable_sizes = true});
    struct snapshot *snapshot = &recording->snapshots.items[recording->snapshots.count - 1];
    snapshot->graph.first_edges = NEW_ARRAY(uint32_t, count + 1);
    return snapshot;
}

/* Its edges are those that were pushed since the object before. */
static void add_object(struct snapshot *snapshot, uint64_t size)
{
    struct heap_graph *graph = &snapshot->graph;
    size_t object = u64_vector_push(&graph->addresses, 4096 * (graph->addresses.count + 1));
    u64_vector_push(&graph->sizes, size);
    graph->first_edges[object + 1] = graph->edges.count;
}

static void add_root(struct recording *recording, struct snapshot *snapshot, const char *name,
                     uint32_t object)
{
    uint32_t text = strings_intern(&recording->strings, name);
    heap_root_vector_push(&snapshot->graph.roots, (struct heap_root){8, object, ROOT_MEMORY, 0});
    root_name_vector_push(&snapshot->root_names, (struct root_name){text, text, .is_typed = true});
}

/* Cyclic, with a mix of near and far edges, some labelled, and some objects lost. */
static struct snapshot *add_random(struct recording *recording, uint64_t *seed, uint32_t count)
{
    struct snapshot *snapshot = add_snapshot(recording, count);
    uint32_t most_edges = 2 + unit_random(seed) % 4;
    uint32_t label = strings_intern(&recording->strings, "->next");
    for (uint32_t object = 0; object < count; object++) {
        for (uint32_t edges = unit_random(seed) % (most_edges + 1); edges > 0; edges--) {
            uint64_t reach = unit_random(seed) % 3 ? 4 : count;
            u32_vector_push(&snapshot->graph.edges, (object + unit_random(seed) % reach) % count);
            u32_vector_push(&snapshot->edge_labels, unit_random(seed) % 3 ? label : NO_STRING);
        }
        add_object(snapshot, 1 + unit_random(seed) % 1000);
    }
    for (uint32_t roots = 1 + unit_random(seed) % 8; roots > 0; roots--) {
        char name[] = {(char)('a' + unit_random(seed) % MOST_HOLDERS), 0};
        add_root(recording, snapshot, name, unit_random(seed) % count);
    }
    return snapshot;
}

struct search {
    uint32_t holder;  /* the only one to start from, or NO_STRING */
    uint32_t without; /* an object, or NO_INDEX */
    bool only_typed;
};

/* The plain breadth-first search: 1 at a root, and 0 for what is not reached. */
static uint32_t *distances(const struct snapshot *snapshot, struct search search)
{
    const struct heap_graph *graph = &snapshot->graph;
    uint32_t *found = NEW_ARRAY(uint32_t, heap_graph_count(graph));
    SCOPED(u32_vector_deinit) struct u32_vector queue = {0};
    for (size_t i = 0; i < graph->roots.count; i++) {
        uint32_t object = graph->roots.items[i].edge;
        if (object != search.without && !found[object] &&
            (!search.holder || snapshot->root_names.items[i].holder == search.holder)) {
            found[object] = 1;
            u32_vector_push(&queue, object);
        }
    }
    for (size_t next = 0; next < queue.count; next++) {
        uint32_t from = queue.items[next];
        for (uint32_t i = graph->first_edges[from]; i < graph->first_edges[from + 1]; i++) {
            uint32_t to = graph->edges.items[i];
            if (to != search.without && !found[to] &&
                (!search.only_typed || snapshot_label(snapshot, i))) {
                found[to] = found[from] + 1;
                u32_vector_push(&queue, to);
            }
        }
    }
    return found;
}

/* An object dominates just those that are not reached without it. */
static void check_object(const struct snapshot *snapshot, const struct dominators *dominators,
                         const uint32_t *reached, uint32_t object)
{
    const struct object_tree *tree = &dominators->tree;
    AUTO(free) uint32_t *without = distances(snapshot, (struct search){.without = object});
    AUTO(free) bool *is_below = NEW_ARRAY(bool, tree->count);
    AUTO(free) struct amount *retained = dominators_retained(dominators, &snapshot->graph);
    uint64_t bytes = 0;
    for (uint32_t node = 0; node < tree->count; node++) {
        uint32_t other = tree->objects[node], parent = tree->parents[node];
        if (other == NO_INDEX)
            continue;
        is_below[node] = other == object || (!(parent & TREE_TOP) && is_below[parent]);
        assert_int_equal(is_below[node], reached[other] && !without[other]);
        bytes += is_below[node] ? snapshot->graph.sizes.items[other] : 0;
    }
    assert_int_equal(retained[dominators->positions[object]].bytes, bytes);
}

/* An object's holder is made of just the holders that reach it. */
static void check_holders(const struct snapshot *snapshot, const struct dominators *dominators)
{
    uint32_t count = heap_graph_count(&snapshot->graph);
    AUTO(free) uint32_t *holders = dominators_holders(dominators);
    AUTO(free) uint32_t *reachers = NEW_ARRAY(uint32_t, count);
    VECTOR_EACH (name, &snapshot->root_names) {
        AUTO(free)
        uint32_t *found = distances(snapshot, (struct search){name->holder, NO_INDEX, false});
        for (uint32_t object = 0; object < count; object++)
            reachers[object] |= found[object] ? 1U << name->holder : 0;
    }
    for (uint32_t object = 0; object < count; object++) {
        const struct holder *all = dominators->holders.items;
        const struct holder *holder = &all[holders[dominators->positions[object]]];
        unsigned expected = __builtin_popcount(reachers[object]);
        assert_int_equal(holder->rank == RANK_LOST, expected == 0);
        assert_int_equal(holder->sharer_count,
                         expected < 2 ? 0 : min_u64(expected, MOST_SHARERS + 1));
        if (expected == 1)
            assert_int_equal(1U << holder->name, reachers[object]);
        for (uint32_t i = 0; i < holder->sharer_count && i < MOST_SHARERS; i++)
            assert_true(reachers[object] >> all[holder->sharers[i]].name & 1);
    }
}

UNIT_TEST(dominators_equal_those_of_the_definition)
{
    uint64_t seed = 4;
    for (int round = 0; round < 403; round++) {
        AUTO(recording_destroy) struct recording *recording = recording_create();
        uint32_t count = round < 400 ? 1 + unit_random(&seed) % 60 : 40000;
        const struct snapshot *snapshot = add_random(recording, &seed, count);
        SCOPED(dominators_deinit) struct dominators dominators;
        assert_null(dominators_find(snapshot, &recording->strings, &dominators));
        AUTO(free) uint32_t *reached = distances(snapshot, (struct search){.without = NO_INDEX});
        for (uint32_t object = 0; object < count; object += count / 61 + 1)
            if (reached[object])
                check_object(snapshot, &dominators, reached, object);
        check_holders(snapshot, &dominators);
    }
}

UNIT_TEST(paths_are_real_typed_where_they_can_be_and_shortest)
{
    uint64_t seed = 5;
    for (int round = 0; round < 204; round++) {
        AUTO(recording_destroy) struct recording *recording = recording_create();
        uint32_t count = round < 200 ? 1 + unit_random(&seed) % 200 : 600000;
        struct snapshot *snapshot = add_random(recording, &seed, count);
        const struct heap_graph *graph = &snapshot->graph;
        bool has_types = round % 2;
        snapshot->edge_labels.count *= has_types;
        AUTO(free) uint32_t *any = distances(snapshot, (struct search){0, NO_INDEX, false});
        AUTO(free) uint32_t *typed = distances(snapshot, (struct search){0, NO_INDEX, true});
        AUTO(free) uint32_t *lengths = NEW_ARRAY(uint32_t, count);
        SCOPED(path_order_deinit) struct path_order order;
        path_order_init(&order, snapshot, &recording->strings);
        SCOPED(shortest_paths_deinit) struct shortest_paths paths;
        shortest_paths_find(&order, (struct path_ends){0}, &paths);
        for (uint32_t node = 0; node < paths.tree.count; node++) {
            uint32_t object = paths.tree.objects[node], parent = paths.tree.parents[node];
            uint32_t edge = paths.tree.edges[node];
            uint32_t from = parent & TREE_TOP ? NO_INDEX : paths.tree.objects[parent];
            lengths[object] = from == NO_INDEX ? 1 : lengths[from] + 1;
            assert_true(from == NO_INDEX ? graph->roots.items[edge].edge == object
                                         : parent < node && graph->edges.items[edge] == object &&
                                               edge >= graph->first_edges[from] &&
                                               edge < graph->first_edges[from + 1]);
            assert_int_equal(shortest_paths_grade(&paths, node) == PATH_TYPED, typed[object] != 0);
        }
        for (uint32_t object = 0; object < count; object++)
            assert_true(!has_types || !any[object] ? lengths[object] == any[object]
                        : typed[object]            ? lengths[object] == typed[object]
                                                   : lengths[object] >= any[object]);
    }
}

/* Climbing the dominator tree for each item would take 45 billion steps. */
UNIT_TEST(a_list_whose_items_an_array_also_holds)
{
    const uint32_t length = 300000;
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct snapshot *snapshot = add_snapshot(recording, 2 * length + 1);
    for (uint32_t i = 0; i < 2 * length; i++) {
        if (i + 1 < length)
            u32_vector_push(&snapshot->graph.edges, i + 1);
        if (i < length)
            u32_vector_push(&snapshot->graph.edges, length + i);
        add_object(snapshot, i < length ? 16 : 100);
    }
    for (uint32_t i = 0; i < length; i++)
        u32_vector_push(&snapshot->graph.edges, length + i);
    add_object(snapshot, 8);
    add_root(recording, snapshot, "list", 0);
    add_root(recording, snapshot, "array", 2 * length);
    SCOPED(inspection_deinit) struct inspection inspection;
    assert_null(inspection_init(&inspection, recording, 0, NULL));
    assert_null(inspection_prepare_dominators(&inspection));
    SCOPED(holder_tree_deinit) struct holder_tree tree;
    holder_tree_init(&tree, &inspection, NULL);
    const struct holder_row *largest = &tree.rows.items[tree.order[0]];
    assert_string_equal(recording_text(recording, holder_of_row(&tree, largest)->name),
                        "list + array");
    assert_int_equal(largest->whole.bytes, 100 * length);
    assert_int_equal(tree.rows.count, 6);
}

UNIT_TEST(a_weak_root_is_the_reason_only_where_there_is_no_other)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct snapshot *snapshot = add_snapshot(recording, 3);
    u32_vector_push(&snapshot->graph.edges, 1 | EDGE_INTERIOR);
    for (uint64_t size = 1; size <= 100; size *= 10)
        add_object(snapshot, size);
    add_root(recording, snapshot, "finalizers", 1);
    add_root(recording, snapshot, "finalizers", 2);
    add_root(recording, snapshot, "owner", 0);
    snapshot->root_names.items[0].is_weak = snapshot->root_names.items[1].is_weak = true;
    SCOPED(inspection_deinit) struct inspection inspection;
    assert_null(inspection_init(&inspection, recording, 0, NULL));
    assert_null(inspection_prepare(&inspection, 0, FIELD_BIT(FIELD_HOLDER)));
    static const char *const holders[] = {"owner", "owner", "finalizers"};
    static const char *const texts[] = {"owner", "owner[?]", "finalizers"};
    for (uint32_t object = 0; object < 3; object++) {
        uint64_t holder = inspection_value(&inspection, object, FIELD_HOLDER);
        assert_string_equal(recording_text(recording, holder), holders[object]);
        SCOPED(selection_deinit) struct selection one = selection_of_object(snapshot, object);
        SCOPED(retainers_deinit) struct retainers retainers;
        retainers_init(&retainers, &inspection, &one, (struct path_ends){0});
        assert_string_equal(retainers.all.items[0].text, texts[object]);
    }
}

UNIT_TEST(packed_numbers_of_every_width_come_back)
{
    uint64_t seed = 6, numbers[700];
    SCOPED(buffer_deinit) struct buffer payload = {0};
    for (unsigned bits = 0; bits < 64; bits++) {
        uint64_t copy[ARRAY_COUNT(numbers)] = {0}, highest = 0;
        for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
            highest = max_u64(highest, numbers[i] = 5 + (unit_random(&seed) >> 1 >> bits));
        packed_encode((struct numbers){numbers, ARRAY_COUNT(numbers), 8, PACKING_PLAIN}, &payload);
        struct numbers out = {copy, ARRAY_COUNT(copy), 8, PACKING_PLAIN};
        assert_true(packed_decode(&payload, out, highest + 1));
        assert_memory_equal(copy, numbers, sizeof numbers);
        assert_false(packed_decode(&payload, out, highest));
        payload.count--;
        assert_false(packed_decode(&payload, out, UINT64_MAX));
    }
}

#define ASSERT_SAME(a, b, member)                                           \
    do {                                                                    \
        assert_int_equal((a)->member.count, (b)->member.count);             \
        assert_memory_equal((a)->member.items, (b)->member.items,           \
                            (a)->member.count * sizeof *(a)->member.items); \
    } while (0)

/* Saves, loads and reads the last snapshot. The path outlives the result. */
static struct error *round_trip(const struct recording *recording, struct recording **out)
{
    static char path[64];
    snprintf(path, sizeof path, "heap_graph.%d.dowse", getpid());
    assert_null(recording_save(recording, path));
    assert_null(recording_load(path, out));
    unlink(path);
    return recording_read_snapshot(*out, (*out)->snapshots.count - 1, SNAPSHOT_WHOLE);
}

UNIT_TEST(snapshots_come_back_from_a_file_one_at_a_time)
{
    uint64_t seed = 7;
    AUTO(recording_destroy) struct recording *recording = recording_create(), *loaded = NULL;
    add_snapshot(recording, 0);
    struct snapshot *saved = add_random(recording, &seed, 600000);
    saved->graph.edges.items[3] |= EDGE_INTERIOR;
    for (uint32_t object = 0; object < 600000; object++)
        u32_vector_push(&saved->object_eras, object % 3 ? object : NO_INDEX);
    assert_null(round_trip(recording, &loaded));
    const struct snapshot *read = &loaded->snapshots.items[1];
    ASSERT_SAME(saved, read, graph.addresses);
    ASSERT_SAME(saved, read, graph.sizes);
    ASSERT_SAME(saved, read, graph.edges);
    ASSERT_SAME(saved, read, edge_labels);
    ASSERT_SAME(saved, read, object_eras);
    assert_memory_equal(saved->graph.first_edges, read->graph.first_edges,
                        600001 * sizeof(uint32_t));
    assert_int_equal(loaded->snapshots.items[0].parts_read, 0);
    assert_null(recording_read_snapshot(loaded, 0, SNAPSHOT_WHOLE));
}

UNIT_TEST(a_snapshot_that_breaks_a_rule_is_damaged)
{
    for (int fault = 0; fault < 7; fault++) {
        uint64_t seed = 8;
        AUTO(recording_destroy) struct recording *recording = recording_create(), *loaded = NULL;
        struct snapshot *snapshot = add_random(recording, &seed, 50);
        struct heap_graph *graph = &snapshot->graph;
        graph->edges.items[0] = fault == 0 ? 50 : 49;
        graph->roots.items[0].edge = fault == 1 ? 50 : 49;
        graph->first_edges[50] += fault == 2;
        graph->first_edges[20] *= fault != 3;
        snapshot->edge_labels.items[0] = recording->strings.texts.count + (fault == 4);
        graph->sizes.count -= fault == 5;
        AUTO(error_destroy) struct error *error = round_trip(recording, &loaded);
        assert_int_equal(error && strstr(error->message, "damaged"), fault < 6);
    }
}

UNIT_TEST(each_fault_of_a_graph_breaks_its_invariant)
{
    for (int fault = 0; fault <= 7; fault++) {
        uint64_t seed = 8;
        AUTO(recording_destroy) struct recording *recording = recording_create();
        struct heap_graph *graph = &add_random(recording, &seed, 50)->graph;
        if (fault == 1)
            graph->edges.items[0] = 50;
        else if (fault == 2)
            graph->roots.items[0].edge = 50 | EDGE_INTERIOR;
        else if (fault == 3)
            graph->first_edges[50]++;
        else if (fault == 4)
            graph->first_edges[20] = 0;
        else if (fault == 5)
            graph->addresses.items[20] = 0;
        else if (fault == 6)
            graph->sizes.count--;
        else if (fault == 7)
            u32_vector_push(&graph->sites, 0);
        assert_int_equal(heap_graph_is_valid(graph), fault == 0);
    }
}

UNIT_TEST(each_fault_of_a_dominator_tree_breaks_its_invariant)
{
    for (int fault = 0; fault <= 4; fault++) {
        uint64_t seed = 8;
        AUTO(recording_destroy) struct recording *recording = recording_create();
        struct snapshot *snapshot = add_random(recording, &seed, 50);
        SCOPED(dominators_deinit) struct dominators dominators;
        assert_null(dominators_find(snapshot, &recording->strings, &dominators));
        uint32_t node = dominators.positions[7], *parent = &dominators.tree.parents[node];
        if (fault == 1)
            dominators.positions[7] = dominators.positions[8];
        else if (fault == 2)
            *parent = node;
        else if (fault == 3)
            *parent = TREE_TOP | dominators.holders.count;
        else if (fault == 4)
            *parent = 0; /* No object is there, so only the sums show that its bytes are gone. */
        assert_int_equal(dominators_are_valid(&dominators, &snapshot->graph), fault == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dominators_equal_those_of_the_definition),
        cmocka_unit_test(paths_are_real_typed_where_they_can_be_and_shortest),
        cmocka_unit_test(a_list_whose_items_an_array_also_holds),
        cmocka_unit_test(a_weak_root_is_the_reason_only_where_there_is_no_other),
        cmocka_unit_test(packed_numbers_of_every_width_come_back),
        cmocka_unit_test(snapshots_come_back_from_a_file_one_at_a_time),
        cmocka_unit_test(a_snapshot_that_breaks_a_rule_is_damaged),
        cmocka_unit_test(each_fault_of_a_graph_breaks_its_invariant),
        cmocka_unit_test(each_fault_of_a_dominator_tree_breaks_its_invariant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
