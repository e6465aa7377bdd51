/* The conservative scan: any aligned word whose value lies in an object is a pointer to it. */
#include "heaps/heap.h"

#include <string.h>

#include "base/parallel.h"
#include "heaps/address_index.h"
#include "heaps/interior.h"
#include "heaps/roots.h"
#include "heaps/window.h"

enum {
    BATCH_WORDS = 1024,
    /* Reading a gap this long costs about as much as another system call. */
    LONGEST_GAP_BYTES = 4096,
    /* From here on it pays to ask which pages of a block were ever written. */
    LARGE_OBJECT_BYTES = 256 << 10,
    PART_OBJECTS = 1 << 16, /* one job's share of the heap */
    SIEVE_PAGES = 1 << 18,
};

/* A word that lies within the heap's span. They are looked up in batches, so that the cache misses
 * overlap. */
struct candidate {
    uint64_t value;
    uint32_t source, word;
};

/* What the words of a run of objects point to. */
struct found_edges {
    struct u32_vector edges, edge_words;
    struct interior_vector interiors;
};

struct object_scan {
    const struct heap *heap;
    const struct address_index *index;
    uint32_t part_objects;
    struct found_edges *found; /* for each part */
};

/* The scan of a run of objects, by one thread. */
struct scan_part {
    const struct heap *heap;
    const struct address_index *index;
    struct range objects;
    struct window *window;
    struct found_edges found;
    size_t batch_count;
    struct candidate batch[2 * BATCH_WORDS];
};

static void resolve_batch(struct scan_part *part)
{
    const struct address_index *index = part->index;
    uint32_t *edge_counts = part->heap->graph->first_edges + 1;
    u32_vector_reserve(&part->found.edges, part->batch_count);
    for (size_t i = 0; i < part->batch_count; i++) {
        if (i + 16 < part->batch_count)
            prefetch(address_index_cell(index, part->batch[i + 16].value));
        const struct candidate *candidate = &part->batch[i];
        uint32_t edge = address_index_find(index, candidate->value);
        if (edge == NO_INDEX || edge_object(edge) == candidate->source)
            continue;
        if (unlikely(edge & EDGE_INTERIOR) &&
            interior_may_own(part->heap, edge_object(edge), candidate->value))
            interior_vector_push(&part->found.interiors,
                                 (struct interior_pointer){candidate->value, edge_object(edge),
                                                           part->found.edges.count, false});
        if (part->heap->detailed)
            u32_vector_push(&part->found.edge_words, candidate->word);
        part->found.edges.items[part->found.edges.count++] = edge;
        edge_counts[candidate->source]++;
    }
    part->batch_count = 0;
}

static inline struct range words_of(const struct heap *heap, uint32_t object)
{
    uint64_t start = heap->graph->addresses.items[object], size = heap->graph->sizes.items[object];
    if (heap->scans_slack)
        size = max_u64(align_up(size + 8, 16), 32) - 8;
    return (struct range){align_up(start, 8), align_down(start + size, 8)};
}

/* How far to read from @address, to get the objects that follow closely in the same call. */
static uint64_t read_ahead(const struct scan_part *part, uint32_t object, uint64_t address,
                           uint64_t end)
{
    /* In a dense heap a few looks far ahead settle it. */
    for (uint32_t stride = 256; stride > 0; stride /= 16) {
        while (end - address < WINDOW_BYTES && object + stride < part->objects.end) {
            struct range next = words_of(part->heap, object + stride);
            if (next.start > end + LONGEST_GAP_BYTES + stride * 128)
                break;
            end = max_u64(end, min_u64(next.end, next.start + LARGE_OBJECT_BYTES));
            object += stride;
        }
    }
    return end;
}

static inline void scan_words(struct scan_part *part, uint32_t object, struct range range)
{
    struct window *window = part->window;
    const struct range span = part->index->span;
    uint64_t start = part->heap->graph->addresses.items[object];
    while (range.start < range.end) {
        if (unlikely(!range_contains(window->held, range.start)) &&
            !window_fill(window, range.start, read_ahead(part, object, range.start, range.end))) {
            range.start = align_up(range.start + 1, PAGE_BYTES); /* the program has protected it */
            continue;
        }
        size_t count =
            min_u64((min_u64(range.end, window->held.end) - range.start) / 8, BATCH_WORDS);
        const uint64_t *words = window_at(window, range.start);
        uint32_t first_word = (range.start - start) / 8;
        struct candidate *next = &part->batch[part->batch_count];
        for (size_t i = 0; i < count; i++) {
            *next = (struct candidate){words[i], object, first_word + i};
            next += range_contains(span, words[i]);
        }
        part->batch_count = next - part->batch;
        if (unlikely(part->batch_count >= BATCH_WORDS))
            resolve_batch(part);
        range.start += count * 8;
    }
}

static void scan_part(void *context, size_t number)
{
    const struct object_scan *scan = context;
    AUTO(free) struct scan_part *part = NEW(struct scan_part);
    part->heap = scan->heap;
    part->index = scan->index;
    part->objects.start = number * scan->part_objects;
    part->objects.end =
        min_u64(part->objects.start + scan->part_objects, heap_graph_count(scan->heap->graph));
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    AUTO(free) struct window *window = part->window = window_create(part->heap->target);
    u32_vector_reserve(&part->found.edges, part->objects.end - part->objects.start);
    for (uint32_t object = part->objects.start; object < part->objects.end; object++) {
        struct range range = words_of(part->heap, object);
        if (likely(range.end < range.start + LARGE_OBJECT_BYTES)) {
            scan_words(part, object, range);
            continue;
        }
        used.count = 0;
        target_used_ranges(part->heap->target, range, &used);
        VECTOR_EACH (piece, &used)
            scan_words(part, object, *piece);
    }
    resolve_batch(part);
    scan->found[number] = part->found;
}

static void append_all(struct u32_vector *to, struct u32_vector *from)
{
    if (!to->items) {
        *to = *from;
        *from = (struct u32_vector){0};
    } else if (from->count) {
        u32_vector_reserve(to, from->count);
        memcpy(to->items + to->count, from->items, from->count * sizeof *from->items);
        to->count += from->count;
    }
    u32_vector_deinit(from);
}

static void gather_part(struct heap_graph *graph, struct found_edges *found,
                        struct interior_vector *interiors)
{
    VECTOR_EACH (pointer, &found->interiors) {
        pointer->place += graph->edges.count;
        interior_vector_push(interiors, *pointer);
    }
    interior_vector_deinit(&found->interiors);
    append_all(&graph->edges, &found->edges);
    append_all(&graph->edge_words, &found->edge_words);
}

/* The parts are gathered in order, so it does not matter which thread scanned which. */
static void scan_objects(const struct heap *heap, const struct address_index *index,
                         struct interior_vector *interiors)
{
    struct heap_graph *graph = heap->graph;
    uint32_t count = heap_graph_count(graph);
    uint32_t part_objects = heap->part_objects ? heap->part_objects : PART_OBJECTS;
    size_t part_count = ((size_t)count + part_objects - 1) / part_objects;
    graph->first_edges = NEW_ARRAY(uint32_t, (size_t)count + 1);
    AUTO(free) struct found_edges *found = NEW_ARRAY(struct found_edges, part_count);
    parallel_for(part_count, scan_part, &(struct object_scan){heap, index, part_objects, found});
    for (size_t i = 0; i < part_count; i++)
        gather_part(graph, &found[i], interiors);
    for (uint32_t object = 0; object < count; object++)
        graph->first_edges[object + 1] += graph->first_edges[object];
}

struct root_scan {
    const struct heap *heap;
    const struct address_index *index;
    struct interior_vector *interiors;
    struct window *window;
    /* By the low bits of a page's number: whether an object may lie there. Roots can be far larger
     * than the heap, and full of pointers to mappings between its parts. */
    bool *has_object;
};

static bool *sieve_pages(const struct heap_graph *graph)
{
    bool *has_object = NEW_ARRAY(bool, SIEVE_PAGES);
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        uint64_t start = graph->addresses.items[object], first = start / PAGE_BYTES;
        uint64_t last =
            min_u64((start + graph->sizes.items[object]) / PAGE_BYTES, first + SIEVE_PAGES);
        for (uint64_t page = first; page <= last; page++)
            has_object[page % SIEVE_PAGES] = true;
    }
    return has_object;
}

static inline void add_root(struct root_scan *scan, struct heap_root root, uint64_t value)
{
    root.edge = address_index_find(scan->index, value);
    if (likely(root.edge == NO_INDEX))
        return;
    size_t place = heap_root_vector_push(&scan->heap->graph->roots, root);
    if (root.edge & EDGE_INTERIOR && interior_may_own(scan->heap, edge_object(root.edge), value))
        interior_vector_push(scan->interiors,
                             (struct interior_pointer){value, edge_object(root.edge), place, true});
}

static void scan_registers(struct root_scan *scan, const struct root_thread *thread)
{
    struct heap_root root = {.kind = ROOT_REGISTER, .tid = thread->tid};
    for (root.address = 0; root.address < REGISTER_COUNT; root.address++)
        add_root(scan, root, thread->registers[root.address]);
    for (size_t i = 0; i < ARRAY_COUNT(thread->vector_words); i++) {
        root.address = CFI_REGISTER_COUNT + i / 2;
        add_root(scan, root, thread->vector_words[i]);
    }
    /* A thread owns the block that it runs on, though it points to the middle. */
    root.address = CFI_RSP;
    root.edge = address_index_find(scan->index, thread->sp);
    if (root.edge != NO_INDEX) {
        root.edge = edge_object(root.edge);
        heap_root_vector_push(&scan->heap->graph->roots, root);
    }
}

static void scan_root_words(struct root_scan *scan, const struct root_range *root,
                            struct range range)
{
    const struct range span = scan->index->span;
    const bool *has_object = scan->has_object;
    for (uint64_t address = align_up(range.start, 8); address + 8 <= range.end;) {
        if (!window_fill(scan->window, address, range.end)) {
            address = align_up(address + 1, PAGE_BYTES);
            continue;
        }
        while (address < scan->window->held.end) {
            const uint64_t *words = window_at(scan->window, address);
            size_t count = min_u64((scan->window->held.end - address) / 8, BATCH_WORDS), found = 0;
            uint16_t places[BATCH_WORDS];
            for (size_t i = 0; i < count; i++) {
                places[found] = i;
                found += range_contains(span, words[i]) &
                         has_object[words[i] / PAGE_BYTES % SIEVE_PAGES];
            }
            for (size_t i = 0; i < found; i++)
                add_root(
                    scan,
                    (struct heap_root){address + places[i] * UINT64_C(8), 0, root->kind, root->tid},
                    words[places[i]]);
            address += count * 8;
        }
    }
}

/* Steps over the objects within the range, such as chunks that have mappings of their own. */
static void scan_root_range(struct root_scan *scan, const struct root_range *root)
{
    const struct heap_graph *graph = scan->heap->graph;
    uint64_t next = root->range.start;
    for (uint32_t object = address_index_next(scan->index, next);
         object < heap_graph_count(graph) && graph->addresses.items[object] < root->range.end;
         object++) {
        scan_root_words(scan, root, (struct range){next, graph->addresses.items[object]});
        next = graph->addresses.items[object] + graph->sizes.items[object];
    }
    scan_root_words(scan, root, (struct range){next, root->range.end});
}

static void scan_roots(const struct heap *heap, const struct address_index *index,
                       struct interior_vector *interiors)
{
    AUTO(free) struct window *window = window_create(heap->target);
    AUTO(free) bool *has_object = sieve_pages(heap->graph);
    struct root_scan scan = {heap, index, interiors, window, has_object};
    SCOPED(root_range_vector_deinit) struct root_range_vector ranges = {0};
    roots_find_ranges(heap, &ranges);
    VECTOR_EACH (range, &ranges)
        scan_root_range(&scan, range);
    VECTOR_EACH (thread, &heap->threads)
        scan_registers(&scan, thread);
}

struct error *heap_scan(struct heap *heap)
{
    struct heap_graph *graph = heap->graph;
    if (graph->addresses.count >= EDGE_INTERIOR - 1)
        return error_new("the heap has more than 2,147,483,646 blocks");
    SCOPED(address_index_deinit) struct address_index index;
    address_index_init(&index, graph);
    SCOPED(interior_vector_deinit) struct interior_vector interiors = {0};
    scan_objects(heap, &index, &interiors);
    if (heap_graph_count(graph))
        scan_roots(heap, &index, &interiors);
    if (graph->edges.count > UINT32_MAX || graph->roots.count > UINT32_MAX)
        return error_new("the heap has more than 4,294,967,295 pointers");
    interior_resolve(heap, &interiors);
    return NULL;
}

void heap_add_threads(struct heap *heap)
{
    VECTOR_EACH (thread, &heap->target->threads) {
        const struct user_regs_struct *r = &thread->registers;
        struct root_thread root = {thread->tid, r->rsp, r->fs_base, .has_red_zone = true};
        dwarf_registers_from_ptrace(root.registers, *r);
        /* No vector register survives a call, so in a system call they hold only leftovers. */
        if ((int64_t)r->orig_rax < 0)
            memcpy(root.vector_words, thread->vector_words, sizeof root.vector_words);
        root_thread_vector_push(&heap->threads, root);
    }
}

void heap_deinit(struct heap *heap)
{
    root_thread_vector_deinit(&heap->threads);
    range_vector_deinit(&heap->not_roots);
}
