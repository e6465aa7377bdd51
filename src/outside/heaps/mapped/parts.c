#include "heaps/mapped/parts.h"

#include "base/bits.h"
#include "base/ranges.h"
#include "heaps/mapped/words.h"
#include "heaps/stacks/stacks.h"

/* A root in a register, until the parts have their numbers. */
struct register_word {
    struct heap_root root;
    struct mapped_word word;
};

DEFINE_VECTOR(register_word_vector, struct register_word)

/* Goes up through the addresses once, and writes a new graph beside the old one. */
struct carver {
    const struct heap *heap;
    const struct heap_graph *old;
    struct heap_graph graph;
    struct mapped_words found;

    uint64_t *starts;        /* a bit for each granule at which a part starts */
    uint32_t *cell_numbers;  /* for each word of those, the number of its first part */
    uint32_t *block_numbers; /* by the old numbers */

    struct heap_root_vector roots; /* the old ones in memory, by address */
    size_t next_root;
    struct mapped_batch *batch; /* of the next word */
    size_t next_word;
    uint64_t word_address; /* of that, or UINT64_MAX */
};

static void carver_deinit(struct carver *carver)
{
    heap_graph_deinit(&carver->graph);
    mapped_words_deinit(&carver->found);
    free(carver->starts);
    free(carver->cell_numbers);
    free(carver->block_numbers);
    heap_root_vector_deinit(&carver->roots);
}

static void find_register_words(const struct carver *carver, struct register_word_vector *out)
{
    VECTOR_EACH (thread, &carver->heap->threads) {
        for (unsigned i = 0; i < REGISTER_COUNT; i++) {
            struct register_word held = {.root = {i, 0, ROOT_REGISTER, thread->tid}};
            held.root.edge = thread->doubtful_registers >> i & 1 ? EDGE_DOUBTFUL : 0;
            if (mapped_words_note(&carver->found, thread->registers[i], &held.word))
                register_word_vector_push(out, held);
        }
    }
}

/* Returns the count of all objects. */
static uint64_t number_objects(struct carver *carver)
{
    const struct mapped_words *found = &carver->found;
    const uint32_t *first = found->first_granules.items;
    uint32_t block = 0, block_count = heap_graph_count(carver->old);
    carver->starts = bits_create(first[found->runs->count]);
    carver->cell_numbers = NEW_ARRAY(uint32_t, first[found->runs->count] / 64);
    carver->block_numbers = NEW_ARRAY(uint32_t, block_count);
    uint64_t count = 0;
    for (size_t run = 0; run < found->runs->count; run++) {
        uint32_t end = heap_graph_first_from(carver->old, found->runs->items[run].range.start);
        while (block < end)
            carver->block_numbers[block++] = count++;
        bits_add(carver->starts, first[run]);
        for (size_t cell = first[run] / 64; cell < first[run + 1] / 64; cell++) {
            carver->starts[cell] |= found->pointed_at[cell];
            carver->cell_numbers[cell] = count;
            count += __builtin_popcountll(carver->starts[cell]);
        }
    }
    while (block < block_count)
        carver->block_numbers[block++] = count++;
    return count;
}

static inline uint32_t part_at(const struct carver *carver, uint32_t granule)
{
    uint64_t below = (UINT64_C(1) << granule % 64) - 1;
    return carver->cell_numbers[granule / 64] +
           __builtin_popcountll(carver->starts[granule / 64] & below);
}

/* A pointer into a gap may be to another mapping, which has no page in memory yet. So it counts
 * only if the run after the gap has no pointer of its own. */
static inline uint32_t edge_of(struct carver *carver, struct mapped_word word)
{
    if (unlikely(word.is_short) && bits_has(carver->found.pointed_at, word.granule))
        return NO_INDEX;
    uint32_t part = part_at(carver, word.granule);
    if (word.is_inner)
        u32_vector_push(&carver->graph.owned_inside, part);
    return part;
}

static inline uint32_t renumbered(const struct carver *carver, uint32_t edge)
{
    return carver->block_numbers[edge_object(edge)] | (edge & EDGE_INTERIOR);
}

static inline void seek_word(struct carver *carver)
{
    const struct mapped_batch_vector *batches = &carver->found.batches;
    for (; carver->batch < batches->items + batches->count; carver->batch++) {
        const struct mapped_batch *batch = carver->batch;
        if (likely(carver->next_word < batch->words.count)) {
            carver->word_address =
                batch->range.start + batch->words.items[carver->next_word].place * UINT64_C(8);
            return;
        }
        mapped_word_vector_deinit(&carver->batch->words);
        carver->next_word = 0;
    }
    carver->word_address = UINT64_MAX;
}

/* The edge that the next word makes, or NO_INDEX. */
static inline uint32_t take_word(struct carver *carver)
{
    const struct range_vector *doubtful = &carver->heap->stacks->doubtful;
    uint32_t edge = edge_of(carver, carver->batch->words.items[carver->next_word++]);
    if (unlikely(doubtful->count) && ranges_find(doubtful, carver->word_address))
        edge |= EDGE_DOUBTFUL;
    seek_word(carver);
    return edge;
}

static inline uint64_t root_address(const struct carver *carver)
{
    return carver->next_root < carver->roots.count ? carver->roots.items[carver->next_root].address
                                                   : UINT64_MAX;
}

/* The next of the old roots and the new words. Its edge may be NO_INDEX. */
static inline struct heap_root take_pointer(struct carver *carver)
{
    if (carver->word_address < root_address(carver)) {
        struct heap_root root = {carver->word_address, .kind = ROOT_MEMORY};
        root.edge = take_word(carver);
        return root;
    }
    struct heap_root root = carver->roots.items[carver->next_root++];
    root.edge = renumbered(carver, root.edge);
    return root;
}

static inline bool has_pointer_before(const struct carver *carver, uint64_t address)
{
    return min_u64(carver->word_address, root_address(carver)) < address;
}

static inline void add_roots_before(struct carver *carver, uint64_t address)
{
    while (has_pointer_before(carver, address)) {
        struct heap_root root = take_pointer(carver);
        if (root.edge != NO_INDEX)
            heap_root_vector_push(&carver->graph.roots, root);
    }
}

static inline void add_edge(struct heap_graph *graph, uint32_t edge, uint32_t word)
{
    if (edge == NO_INDEX || edge_object(edge) == heap_graph_count(graph))
        return;
    u32_vector_push(&graph->edges, edge);
    u32_vector_push(&graph->edge_words, word);
}

/* Its edges have been added. @block is its old number, or NO_INDEX for a part. */
static inline void add_object(struct carver *carver, struct range range, uint32_t block)
{
    const struct heap_graph *old = carver->old;
    struct heap_graph *graph = &carver->graph;
    u64_vector_push(&graph->addresses, range.start);
    u64_vector_push(&graph->sizes, range_size(range));
    if (old->sites.count)
        u32_vector_push(&graph->sites, block == NO_INDEX ? NO_INDEX : old->sites.items[block]);
    if (old->stamps.count)
        u32_vector_push(&graph->stamps, block == NO_INDEX ? 0 : old->stamps.items[block]);
    graph->first_edges[heap_graph_count(graph)] = graph->edges.count;
}

static inline void add_words_before(struct carver *carver, uint64_t start, uint64_t end)
{
    while (unlikely(carver->word_address < end)) {
        uint32_t word = (carver->word_address - start) / 8;
        add_edge(&carver->graph, take_word(carver), word);
    }
}

static void add_block(struct carver *carver, uint32_t block)
{
    const struct heap_graph *old = carver->old;
    struct range range = heap_block_range(carver->heap, block);
    add_roots_before(carver, range.start);
    for (uint32_t i = old->first_edges[block]; i < old->first_edges[block + 1]; i++) {
        uint32_t word = old->edge_words.items[i];
        add_words_before(carver, range.start, min_u64(range.start + word * UINT64_C(8), range.end));
        add_edge(&carver->graph, renumbered(carver, old->edges.items[i]), word);
    }
    add_words_before(carver, range.start, range.end);
    add_object(carver, range, block);
}

static bool is_adrift(const struct mapped_words *found, size_t run)
{
    if (run == found->runs->count || found->runs->items[run].is_first)
        return false;
    uint32_t granule = found->first_granules.items[run];
    return !bits_has(found->pointed_at, granule) && !bits_has(found->pointed_before, granule);
}

static inline void add_part_edges(struct carver *carver, struct range part)
{
    while (has_pointer_before(carver, part.end)) {
        struct heap_root pointer = take_pointer(carver);
        add_edge(&carver->graph, pointer.edge, (pointer.address - part.start) / 8);
    }
}

static void add_run(struct carver *carver, size_t run)
{
    const struct range range = carver->found.runs->items[run].range;
    const uint32_t *first = &carver->found.first_granules.items[run];
    add_roots_before(carver, range.start);
    struct range part = {range.start, range.start};
    for (size_t cell = first[0] / 64; cell < first[1] / 64; cell++) {
        for (uint64_t bits = carver->starts[cell]; bits; bits &= bits - 1) {
            part.end = range.start + (cell * 64 + __builtin_ctzll(bits) - first[0]) * 8;
            if (part.end == range.start)
                continue;
            add_part_edges(carver, part);
            add_object(carver, part, NO_INDEX);
            part.start = part.end;
        }
    }
    part.end = range.end;
    add_part_edges(carver, part);
    if (is_adrift(&carver->found, run + 1))
        add_edge(&carver->graph, part_at(carver, first[1]), EDGE_WITHOUT_WORD);
    add_object(carver, part, NO_INDEX);
}

static void reserve(struct carver *carver, size_t count)
{
    const struct heap_graph *old = carver->old;
    struct heap_graph *graph = &carver->graph;
    size_t edge_count = old->edges.count + old->roots.count + carver->found.runs->count +
                        VECTOR_SUM(batch, &carver->found.batches, batch->words.count);
    u64_vector_reserve(&graph->addresses, count);
    u64_vector_reserve(&graph->sizes, count);
    u32_vector_reserve(&graph->sites, old->sites.count ? count : 0);
    u32_vector_reserve(&graph->stamps, old->stamps.count ? count : 0);
    u32_vector_reserve(&graph->edges, edge_count);
    u32_vector_reserve(&graph->edge_words, edge_count);
    graph->first_edges = NEW_ARRAY(uint32_t, count + 1);
}

DEFINE_ORDER(compare_roots, struct heap_root, address)

static void list_old_roots(struct carver *carver)
{
    bool is_sorted = true;
    uint64_t last = 0;
    VECTOR_EACH (root, &carver->old->roots) {
        if (root->kind == ROOT_REGISTER)
            continue;
        is_sorted &= root->address >= last;
        last = root->address;
        heap_root_vector_push(&carver->roots, *root);
    }
    if (!is_sorted)
        VECTOR_SORT(&carver->roots, compare_roots);
}

static void add_registers(struct carver *carver, const struct register_word_vector *registers)
{
    VECTOR_EACH (old, &carver->old->roots) {
        struct heap_root root = *old;
        root.edge = renumbered(carver, root.edge);
        if (root.kind == ROOT_REGISTER)
            heap_root_vector_push(&carver->graph.roots, root);
    }
    VECTOR_EACH (held, registers) {
        struct heap_root root = held->root;
        root.edge |= edge_of(carver, held->word);
        if (root.edge != NO_INDEX)
            heap_root_vector_push(&carver->graph.roots, root);
    }
}

struct error *mapped_parts_join(const struct heap *heap, struct mapped_run_vector *runs)
{
    if (!runs->count)
        return NULL;
    SCOPED(carver_deinit) struct carver carver = {.heap = heap, .old = heap->graph};
    mapped_words_find(&carver.found, heap, runs);
    SCOPED(register_word_vector_deinit) struct register_word_vector registers = {0};
    find_register_words(&carver, &registers);
    uint64_t count = number_objects(&carver);
    if (count >= EDGE_INTERIOR - 1)
        return error_new("the heap has more than 2,147,483,646 objects");
    reserve(&carver, count);
    list_old_roots(&carver);
    carver.batch = carver.found.batches.items;
    seek_word(&carver);

    uint32_t block = 0, block_count = heap_graph_count(carver.old);
    for (size_t run = 0; run <= runs->count; run++) {
        uint64_t start = run < runs->count ? runs->items[run].range.start : UINT64_MAX;
        while (block < block_count && carver.old->addresses.items[block] < start)
            add_block(&carver, block++);
        if (run < runs->count)
            add_run(&carver, run);
    }
    add_roots_before(&carver, UINT64_MAX);
    if (carver.graph.edges.count > UINT32_MAX || carver.graph.roots.count > UINT32_MAX)
        return error_new("the heap has more than 4,294,967,295 pointers");
    heap_assign_roots(heap, &carver.graph.roots);
    add_registers(&carver, &registers);
    VECTOR_EACH (object, &carver.old->owned_inside)
        u32_vector_push(&carver.graph.owned_inside, carver.block_numbers[*object]);

    struct heap_graph old = *heap->graph;
    *heap->graph = carver.graph;
    carver.graph = old;
    INVARIANT(heap_graph_is_valid(heap->graph));
    return NULL;
}
