/* The laws of owners, on seeded random graphs with every kind of edge and root. */
#include <string.h>

#include "analysis/graph/holder_tree.h"

#include "unit.h"

enum pointer_sort {
    SORT_TYPED,
    SORT_VOID,
    SORT_UNTYPED,
    SORT_TYPED_INSIDE,
    SORT_LEFTOVER,
    SORT_COUNT
};

static const enum path_grade sort_grades[SORT_COUNT] = {
    PATH_TYPED, PATH_CONSERVATIVE, PATH_CONSERVATIVE, PATH_UNSURE, PATH_INTERIOR};

enum {
    ROOT_NAMES = 7, /* the last three are local variables */
    FIRST_LOCAL = 4,
    TYPES = 2
};

/* From an object, or if @is_root from the root name of that number. */
struct sketched_pointer {
    uint32_t from, to;
    enum pointer_sort sort;
    bool is_root;
    uint32_t order;
};

DEFINE_VECTOR(sketch, struct sketched_pointer)

/* A sketch as a snapshot, in which object N of the sketch has the number places[N]. */
struct specimen {
    struct recording *recording;
    struct inspection inspection;
    const struct owners *owners;
    uint32_t *places;
};

static void specimen_deinit(struct specimen *specimen)
{
    inspection_deinit(&specimen->inspection);
    recording_destroy(specimen->recording);
    free(specimen->places);
}

static struct sketch random_sketch(uint64_t *seed, uint32_t count)
{
    struct sketch sketch = {0};
    for (uint64_t left = count + unit_random(seed) % (2 * count); left > 0; left--) {
        uint32_t from = unit_random(seed) % count, reach = unit_random(seed) % 3 ? 4 : count;
        enum pointer_sort sort =
            unit_random(seed) % 2 ? SORT_TYPED : unit_random(seed) % SORT_COUNT;
        sketch_push(&sketch, (struct sketched_pointer){
                                 from, (from + unit_random(seed) % reach) % count, .sort = sort});
    }
    for (uint64_t left = 1 + unit_random(seed) % 10; left > 0; left--) {
        uint32_t name = unit_random(seed) % ROOT_NAMES, to = unit_random(seed) % count;
        sketch_push(&sketch,
                    (struct sketched_pointer){name, to, unit_random(seed) % 2, .is_root = true});
    }
    return sketch;
}

static void add_root(struct recording *recording, struct snapshot *snapshot,
                     struct sketched_pointer pointer)
{
    struct strings *strings = &recording->strings;
    bool is_local = pointer.from >= FIRST_LOCAL;
    struct root_name name = {strings_format(strings, "root%u", pointer.from),
                             strings_format(strings, "root%u.m%u", pointer.from, pointer.sort),
                             .is_typed = true, .frame = is_local ? 4096 - pointer.from / 2 : 0};
    bool is_doubtful = pointer.sort >= SORT_TYPED_INSIDE;
    heap_root_vector_push(&snapshot->graph.roots,
                          (struct heap_root){8, pointer.to | (is_doubtful ? EDGE_DOUBTFUL : 0),
                                             is_local ? ROOT_STACK : ROOT_MEMORY, 0});
    root_name_vector_push(&snapshot->root_names, name);
    if (pointer.sort != SORT_TYPED && pointer.sort != SORT_TYPED_INSIDE)
        void_pointer_vector_push(&snapshot->void_pointers,
                                 (struct void_pointer){NO_STRING, name.text});
}

static int compare_pointers(const void *left, const void *right)
{
    const struct sketched_pointer *a = left, *b = right;
    return compare_u64(a->from, b->from) ?: compare_u64(a->order, b->order);
}

/* With @has_lists, types are few. With a @seed, the objects lie in a random order, and without
 * lists the roots and members are reversed too. */
static void specimen_init(struct specimen *out, const struct sketch *sketch, uint32_t count,
                          uint64_t *seed, bool has_lists)
{
    *out = (struct specimen){recording_create(), .places = NEW_ARRAY(uint32_t, count)};
    struct strings *strings = &out->recording->strings;
    snapshot_vector_push(&out->recording->snapshots, (struct snapshot){.usable_sizes = true});
    struct snapshot *snapshot = out->recording->snapshots.items;
    struct heap_graph *graph = &snapshot->graph;
    const uint32_t labels[SORT_COUNT] = {strings_intern(strings, "->next"),
                                         strings_intern(strings, "->arg"), NO_STRING,
                                         strings_intern(strings, "->cursor"), NO_STRING};
    uint32_t type_count = has_lists ? TYPES : count;
    for (uint32_t type = 0; type < type_count; type++) {
        uint32_t name = strings_format(strings, "type%u", type);
        object_type_vector_push(&snapshot->types, (struct object_type){.name = name});
        void_pointer_vector_push(&snapshot->void_pointers,
                                 (struct void_pointer){name, labels[SORT_VOID]});
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = seed ? unit_random(seed) % (i + 1) : i;
        out->places[i] = out->places[other];
        out->places[other] = i;
        u64_vector_push(&graph->addresses, UINT64_C(4096) * (i + 1));
        u64_vector_push(&graph->sizes, 0);
        u32_vector_push(&snapshot->object_types, 0);
    }
    for (uint32_t i = 0; i < count; i++) {
        graph->sizes.items[out->places[i]] = 1 + i % 1000;
        snapshot->object_types.items[out->places[i]] = has_lists ? i % 7 == 0 : i;
    }
    SCOPED(sketch_deinit) struct sketch edges = {0};
    for (size_t i = 0; i < sketch->count; i++) {
        struct sketched_pointer pointer =
            sketch->items[seed && !has_lists ? sketch->count - 1 - i : i];
        pointer.order = i;
        pointer.to = out->places[pointer.to];
        if (pointer.is_root) {
            add_root(out->recording, snapshot, pointer);
            continue;
        }
        pointer.from = out->places[pointer.from];
        sketch_push(&edges, pointer);
    }
    VECTOR_SORT(&edges, compare_pointers);
    graph->first_edges = NEW_ARRAY(uint32_t, count + 1);
    VECTOR_EACH (edge, &edges) {
        u32_vector_push(&graph->edges,
                        edge->to | (edge->sort >= SORT_TYPED_INSIDE ? EDGE_DOUBTFUL : 0));
        u32_vector_push(&snapshot->edge_labels, labels[edge->sort]);
        graph->first_edges[edge->from + 1]++;
    }
    for (uint32_t i = 0; i < count; i++)
        graph->first_edges[i + 1] += graph->first_edges[i];
    assert_null(inspection_init(&out->inspection, out->recording, 0, NULL));
    out->owners = inspection_sharing_owners(&out->inspection);
}

static const char *owner_of(const struct specimen *specimen, uint32_t object)
{
    uint32_t owner = owners_of(specimen->owners, specimen->places[object]);
    return recording_text(specimen->recording, specimen->owners->all.items[owner].name);
}

/* By the definition: the grade of each object's strongest path from the roots that are in the bit
 * set @names. PATH_LOST if it has none. */
static uint8_t *strongest(const struct sketch *sketch, uint32_t count, unsigned names)
{
    uint8_t *grades = memset(NEW_ARRAY(uint8_t, count), PATH_LOST, count);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        VECTOR_EACH (pointer, sketch) {
            uint8_t before = !pointer->is_root            ? grades[pointer->from]
                             : names >> pointer->from & 1 ? PATH_TYPED
                                                          : PATH_LOST;
            uint8_t grade = max_u64(before, sort_grades[pointer->sort]);
            has_changed |= grade < grades[pointer->to];
            grades[pointer->to] = min_u64(grade, grades[pointer->to]);
        }
    }
    return grades;
}

UNIT_TEST(owners_add_up_and_have_the_strongest_paths)
{
    uint64_t seed = 21;
    for (int round = 0; round < 600; round++) {
        uint32_t count = 1 + unit_random(&seed) % 150;
        SCOPED(sketch_deinit) struct sketch sketch = random_sketch(&seed, count);
        SCOPED(specimen_deinit) struct specimen it;
        specimen_init(&it, &sketch, count, NULL, round % 2);
        AUTO(free) uint8_t *best = strongest(&sketch, count, ~0U);
        AUTO(free) uint8_t *global = strongest(&sketch, count, (1 << FIRST_LOCAL) - 1);
        SCOPED(holder_tree_deinit) struct holder_tree tree;
        holder_tree_init_owned(&tree, &it.inspection, NULL);
        uint64_t reachable = 0, owned = 0;
        for (uint32_t object = 0; object < count; object++)
            reachable += best[object] == PATH_LOST ? 0 : 1 + object;
        for (uint32_t i = 0; i < tree.holder_count; i++)
            if (holder_of_row(&tree, holder_row_at(&tree, i))->rank != RANK_LOST)
                owned += holder_row_at(&tree, i)->whole.bytes;
        assert_int_equal(owned, reachable);
        const struct shortest_paths *paths = &it.owners->paths;
        for (uint32_t node = 0; node < count; node++)
            assert_int_equal(shortest_paths_grade(paths, node), best[paths->tree.objects[node]]);
        for (unsigned name = 0; name < ROOT_NAMES; name++) {
            AUTO(free) uint8_t *own = strongest(&sketch, count, 1U << name);
            AUTO(free) uint8_t *others = strongest(&sketch, count, ~(1U << name));
            for (uint32_t object = 0; object < count; object++) {
                if (best[object] == PATH_LOST || owner_of(&it, object)[4] != (char)('0' + name))
                    continue;
                assert_int_equal(own[object], best[object]);
                assert_int_equal(owners_retains(it.owners, object), others[object] == PATH_LOST);
                assert_true(global[object] != PATH_TYPED || name < FIRST_LOCAL);
            }
        }
    }
}

UNIT_TEST(a_weaker_pointer_changes_no_owner)
{
    uint64_t seed = 22, added = 0;
    for (int round = 0; round < 600; round++) {
        uint32_t count = 1 + unit_random(&seed) % 150;
        SCOPED(sketch_deinit) struct sketch sketch = random_sketch(&seed, count);
        SCOPED(specimen_deinit) struct specimen before, after;
        specimen_init(&before, &sketch, count, NULL, round % 2);
        AUTO(free) uint8_t *best = strongest(&sketch, count, ~0U);
        for (int i = 0; i < 40; i++) {
            bool is_root = unit_random(&seed) % 4 == 0;
            uint32_t from = unit_random(&seed) % (is_root ? ROOT_NAMES : count);
            uint32_t to = unit_random(&seed) % count;
            enum pointer_sort sort = unit_random(&seed) % SORT_COUNT;
            if (sort_grades[sort] > best[to])
                added += !!sketch_push(
                    &sketch, (struct sketched_pointer){from, to, sort, .is_root = is_root});
        }
        specimen_init(&after, &sketch, count, NULL, round % 2);
        for (uint32_t object = 0; object < count; object++)
            assert_string_equal(owner_of(&before, object), owner_of(&after, object));
    }
    assert_true(added > 1000);
}

/* The last graphs are wide enough for their levels to be split among the cores and reordered. */
UNIT_TEST(addresses_change_no_owner)
{
    uint64_t seed = 23;
    for (int round = 0; round < 401; round++) {
        uint32_t count = round < 400 ? 1 + unit_random(&seed) % 150 : 400000;
        SCOPED(sketch_deinit) struct sketch sketch = random_sketch(&seed, count);
        for (uint32_t i = 0; round >= 400 && i < count / 3; i++)
            sketch_push(&sketch, (struct sketched_pointer){i % 3, unit_random(&seed) % count,
                                                           SORT_TYPED, .is_root = true});
        SCOPED(specimen_deinit) struct specimen one, other;
        bool has_lists = round % 2 && round < 400;
        specimen_init(&one, &sketch, count, NULL, has_lists);
        specimen_init(&other, &sketch, count, &seed, has_lists);
        for (uint32_t object = 0; object < count; object++)
            assert_string_equal(owner_of(&one, object), owner_of(&other, object));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(owners_add_up_and_have_the_strongest_paths),
        cmocka_unit_test(a_weaker_pointer_changes_no_owner),
        cmocka_unit_test(addresses_change_no_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
