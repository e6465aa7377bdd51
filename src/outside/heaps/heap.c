/* The conservative scan: any aligned word whose value lies in an object is a pointer to it. */
#include "heaps/heap.h"

#include <string.h>

#include "base/parallel.h"
#include "base/ranges.h"
#include "heaps/address_index.h"
#include "heaps/glibc/glibc_threads.h"
#include "heaps/interior.h"
#include "heaps/mirror.h"
#include "heaps/roots.h"
#include "heaps/stacks/contexts.h"
#include "heaps/stacks/coroutines.h"
#include "heaps/stacks/stacks.h"
#include "heaps/window.h"

enum {
    BATCH_WORDS = 1024,
    /* Reading a gap this long costs about as much as another system call. */
    LONGEST_GAP_BYTES = 4096,
    PART_OBJECTS = 1 << 16, /* one job's share of the heap */
    SIEVE_PAGES = 1 << 18,
};

/* A word that lies within the heap's span. They are looked up in batches, so that the cache misses
 * overlap. */
struct candidate {
    uint64_t value;
    uint32_t source, word;
};

/* What a scan finds besides the graph. */
struct scan_notes {
    struct interior_vector interiors;
    struct stack_marks marks;
};

static void scan_notes_deinit(struct scan_notes *notes)
{
    interior_vector_deinit(&notes->interiors);
    u64_vector_deinit(&notes->marks.ucontexts);
    u64_vector_deinit(&notes->marks.threads);
    u64_vector_deinit(&notes->marks.blocks);
}

/* What the words of a run of objects point to. */
struct found_edges {
    struct u32_vector edges, edge_words;
    struct scan_notes notes;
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
    bool is_doubtful; /* all of the batch is */
    size_t undefined_hint;
    size_t batch_count;
    struct candidate batch[2 * BATCH_WORDS];
};

/* For the rare words that point into the middle of an object, or to their own. Returns the edge
 * that the word makes, or NO_INDEX. */
static uint32_t judge_unusual(struct scan_part *part, const struct candidate *candidate,
                              uint32_t edge)
{
    const struct heap *heap = part->heap;
    uint64_t value = word_untagged(candidate->value);
    if (edge_object(edge) == candidate->source) {
        uint64_t address =
            heap->graph->addresses.items[candidate->source] + candidate->word * UINT64_C(8);
        if (value == address + UCONTEXT_SELF_DISTANCE)
            u64_vector_push(&part->found.notes.marks.ucontexts, address);
        else if (value == address - GLIBC_THREAD_SELF_OFFSET &&
                 value % GLIBC_THREAD_ALIGNMENT == 0 &&
                 heap->graph->sizes.items[candidate->source] >= SMALLEST_STACK_BYTES)
            u64_vector_push(&part->found.notes.marks.threads, value);
        return NO_INDEX;
    }
    if (word_has_chance_tag(candidate->value))
        return NO_INDEX;
    if (!part->is_doubtful && interior_may_own(heap, edge_object(edge), value))
        interior_vector_push(
            &part->found.notes.interiors,
            (struct interior_pointer){value, edge_object(edge), part->found.edges.count, false});
    return edge;
}

static void drop_undefined(struct scan_part *part)
{
    const uint64_t *addresses = part->heap->graph->addresses.items;
    size_t kept = 0, hint = part->undefined_hint;
    for (size_t i = 0; i < part->batch_count; i++) {
        struct candidate candidate = part->batch[i];
        uint64_t address = align_up(addresses[candidate.source], 8) + candidate.word * UINT64_C(8);
        part->batch[kept] = candidate;
        kept += !undefined_words_contain(part->heap->undefined, address, &hint);
    }
    part->batch_count = kept;
    part->undefined_hint = hint;
}

static void resolve_batch(struct scan_part *part)
{
    const struct undefined_words *undefined = part->heap->undefined;
    if (undefined && (undefined->runs.count || undefined->page))
        drop_undefined(part);
    const struct address_index index = *part->index;
    const size_t count = part->batch_count;
    const bool is_detailed = part->heap->detailed;
    uint32_t *edge_counts = part->heap->graph->first_edges + 1;
    struct u32_vector *edges = &part->found.edges;
    u32_vector_reserve(edges, count);
    for (size_t i = 0; i < count; i++) {
        if (i + 16 < count)
            prefetch(address_index_cell(&index, word_untagged(part->batch[i + 16].value)));
        const struct candidate *candidate = &part->batch[i];
        uint32_t edge = address_index_find(&index, word_untagged(candidate->value));
        if (unlikely(edge & EDGE_INTERIOR || edge == candidate->source)) {
            edge = edge == NO_INDEX ? edge : judge_unusual(part, candidate, edge);
            if (edge == NO_INDEX)
                continue;
        }
        if (is_detailed)
            u32_vector_push(&part->found.edge_words, candidate->word);
        edges->items[edges->count++] = edge;
        edge_counts[candidate->source]++;
    }
    part->batch_count = 0;
}

static inline struct range words_of(const struct heap *heap, uint32_t object)
{
    uint64_t start = heap->graph->addresses.items[object], size = heap->graph->sizes.items[object];
    if (heap->scans_slack && heap_origin_of(heap, object) != ORIGIN_POOL)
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
            range.start = align_up(range.start + 1, PAGE_BYTES); /* a guard, which holds nothing */
            continue;
        }
        size_t count =
            min_u64((min_u64(range.end, window->held.end) - range.start) / 8, BATCH_WORDS);
        const uint64_t *words = window_at(window, range.start);
        uint32_t first_word = (range.start - start) / 8;
        struct candidate *next = &part->batch[part->batch_count];
        for (size_t i = 0; i < count; i++) {
            *next = (struct candidate){words[i], object, first_word + i};
            next += range_contains(span, word_untagged(words[i]));
        }
        part->batch_count = next - part->batch;
        if (unlikely(part->batch_count >= BATCH_WORDS))
            resolve_batch(part);
        range.start += count * 8;
    }
}

/* Where the next part of a stack begins that is dead or doubtful; 0 if @address is in one. */
static uint64_t next_graded(const struct stacks *stacks, uint64_t address)
{
    if (ranges_find(&stacks->dead, address) || ranges_find(&stacks->doubtful, address))
        return 0;
    return min_u64(ranges_next_edge(&stacks->dead, address),
                   ranges_next_edge(&stacks->doubtful, address));
}

/* For an object that may hold a stack. */
static void scan_graded_words(struct scan_part *part, uint32_t object, struct range range)
{
    const struct stacks *stacks = part->heap->stacks;
    for (uint64_t start = range.start, end; start < range.end; start = end) {
        end = min_u64(ranges_next_edge(&stacks->dead, start),
                      ranges_next_edge(&stacks->doubtful, start));
        end = align_up(min_u64(end, range.end), 8);
        if (ranges_find(&stacks->dead, start))
            continue;
        if (!ranges_find(&stacks->doubtful, start)) {
            scan_words(part, object, (struct range){start, end});
            continue;
        }
        resolve_batch(part);
        size_t first = part->found.edges.count;
        part->is_doubtful = true;
        scan_words(part, object, (struct range){start, end});
        resolve_batch(part);
        part->is_doubtful = false;
        for (size_t i = first; i < part->found.edges.count; i++)
            part->found.edges.items[i] |= EDGE_DOUBTFUL;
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
    u32_vector_reserve(&part->found.edges, range_size(part->objects));
    uint64_t plain_end = 0;
    for (uint32_t object = part->objects.start; object < part->objects.end; object++) {
        struct range range = words_of(part->heap, object);
        bool is_small = range.end < range.start + SMALLEST_STACK_BYTES;
        if (likely(is_small && range.end <= plain_end)) {
            scan_words(part, object, range);
            continue;
        }
        if (!is_small)
            u64_vector_push(&part->found.notes.marks.blocks, object);
        used.count = 0;
        if (range.end < range.start + LARGE_OBJECT_BYTES)
            range_vector_push(&used, range);
        else
            target_used_ranges(part->heap->target, range, &used);
        VECTOR_EACH (piece, &used)
            scan_graded_words(part, object, *piece);
        plain_end = next_graded(part->heap->stacks, range.end);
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
        memory_discard(from->items, from->count * sizeof *from->items);
    }
    u32_vector_deinit(from);
}

static void gather_part(struct heap_graph *graph, struct found_edges *found,
                        struct scan_notes *notes)
{
    VECTOR_EACH (pointer, &found->notes.interiors) {
        pointer->place += graph->edges.count;
        interior_vector_push(&notes->interiors, *pointer);
    }
    u64_vector_push_all(&notes->marks.ucontexts, &found->notes.marks.ucontexts);
    u64_vector_push_all(&notes->marks.threads, &found->notes.marks.threads);
    u64_vector_push_all(&notes->marks.blocks, &found->notes.marks.blocks);
    scan_notes_deinit(&found->notes);
    append_all(&graph->edges, &found->edges);
    append_all(&graph->edge_words, &found->edge_words);
}

/* The parts are gathered in order, so it does not matter which thread scanned which. */
static void scan_objects(const struct heap *heap, const struct address_index *index,
                         struct scan_notes *notes)
{
    struct heap_graph *graph = heap->graph;
    uint32_t count = heap_graph_count(graph);
    uint32_t part_objects = heap->part_objects ?: PART_OBJECTS;
    size_t part_count = ((size_t)count + part_objects - 1) / part_objects;
    graph->first_edges = NEW_ARRAY(uint32_t, (size_t)count + 1);
    AUTO(free) struct found_edges *found = NEW_ARRAY(struct found_edges, part_count);
    parallel_for(part_count, scan_part, &(struct object_scan){heap, index, part_objects, found});
    for (size_t i = 0; i < part_count; i++)
        gather_part(graph, &found[i], notes);
    for (uint32_t object = 0; object < count; object++)
        graph->first_edges[object + 1] += graph->first_edges[object];
}

struct root_scan {
    const struct heap *heap;
    const struct address_index *index;
    struct scan_notes *notes;
    struct window *window;
    /* By the low bits of a page's number: whether an object may lie there. Roots can be far larger
     * than the heap, and full of pointers to mappings between its parts. */
    bool *has_object;
    size_t undefined_hint;
    uint64_t doubtful_registers; /* of the thread in question */
    bool is_in_pool_memory;
    struct window *shadow; /* NULL unless the heap has a `shadow_offset` */
    uint64_t missing_shadow_page;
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

/* Memory that the program has forbidden, such as a pool's freed block, holds nothing. */
static bool is_forbidden(struct root_scan *scan, uint64_t address)
{
    uint64_t place = (address >> 3) + scan->heap->shadow_offset;
    if (place / PAGE_BYTES == scan->missing_shadow_page)
        return false;
    uint64_t bits = window_word(scan->shadow, align_down(place, 8));
    if (!range_contains(scan->shadow->held, place))
        scan->missing_shadow_page = place / PAGE_BYTES;
    return bits >> place % 8 * 8 & 0xff;
}

static inline void add_root(struct root_scan *scan, struct heap_root root, uint64_t word)
{
    uint64_t value = word_untagged(word);
    root.edge = address_index_find(scan->index, value);
    if (likely(root.edge == NO_INDEX) || (root.edge & EDGE_INTERIOR && word_has_chance_tag(word)))
        return;
    bool is_register = root.kind == ROOT_REGISTER;
    if (!is_register && scan->heap->undefined &&
        undefined_words_contain(scan->heap->undefined, root.address, &scan->undefined_hint))
        return;
    if (unlikely(scan->is_in_pool_memory) &&
        heap_origin_of(scan->heap, edge_object(root.edge)) == ORIGIN_POOL)
        return;
    if (unlikely(scan->shadow) && !is_register && is_forbidden(scan, root.address))
        return;
    const struct range_vector *doubtful = &scan->heap->stacks->doubtful;
    struct heap_root_vector *roots = &scan->heap->graph->roots;
    if (is_register ? scan->doubtful_registers >> root.address & 1
                    : unlikely(doubtful->count) && ranges_find(doubtful, root.address))
        root.edge |= EDGE_DOUBTFUL;
    else if (root.edge & EDGE_INTERIOR &&
             interior_may_own(scan->heap, edge_object(root.edge), value))
        interior_vector_push(
            &scan->notes->interiors,
            (struct interior_pointer){value, edge_object(root.edge), roots->count, true});
    heap_root_vector_push(roots, root);
}

static void scan_registers(struct root_scan *scan, const struct root_thread *thread)
{
    struct heap_root root = {.kind = ROOT_REGISTER, .tid = thread->tid};
    scan->doubtful_registers = thread->doubtful_registers;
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

/* Roots can be gigabytes, so this looks at two words at a time, and only at their lower halves. */
static bool may_have_ucontext(const uint64_t *words, uint64_t address, size_t count)
{
    typedef uint32_t halves __attribute__((vector_size(16), aligned(8), may_alias));
    uint32_t first = address + UCONTEXT_SELF_DISTANCE;
    halves wanted = {first, 0, first + 8, 0}, seen = {0};
#pragma GCC unroll 8
    for (size_t i = 0; i < count / 2; i++) {
        seen |= (halves)(((const halves *)words)[i] == wanted);
        wanted += 16;
    }
    return seen[0] || seen[2] || count % 2 != 0;
}

static void note_marks(struct stack_marks *marks, const uint64_t *words, uint64_t address,
                       size_t count)
{
    size_t suspects = may_have_ucontext(words, address, count) ? count : 0;
    for (size_t i = 0; i < suspects; i++)
        if (words[i] == address + i * 8 + UCONTEXT_SELF_DISTANCE)
            u64_vector_push(&marks->ucontexts, address + i * 8);
    const size_t offset = GLIBC_THREAD_SELF_OFFSET;
    for (uint64_t self = align_up(address - offset, GLIBC_THREAD_ALIGNMENT);
         self + offset < address + count * 8; self += GLIBC_THREAD_ALIGNMENT)
        if (unlikely(words[(self + offset - address) / 8] == self))
            u64_vector_push(&marks->threads, self);
}

/* Most words of most roots are not pointers into the heap, and cannot be told so in advance. So the
 * first loop has no branch that depends on them. */
static void scan_root_batch(struct root_scan *scan, uint64_t address, size_t count)
{
    const bool *has_object = scan->has_object;
    const uint64_t *words = window_at(scan->window, address);
    uint16_t places[BATCH_WORDS];
    size_t found = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        places[found] = i;
        found += has_object[words[i] / PAGE_BYTES % SIEVE_PAGES];
    }
    const struct range span = scan->index->span;
    for (size_t i = 0; i < found; i++)
        if (range_contains(span, word_untagged(words[places[i]])))
            add_root(scan,
                     (struct heap_root){address + places[i] * UINT64_C(8), .kind = ROOT_MEMORY},
                     words[places[i]]);
    note_marks(&scan->notes->marks, words, address, count);
}

static void scan_root_words(struct root_scan *scan, struct range range)
{
    for (uint64_t address = align_up(range.start, 8); address + 8 <= range.end;) {
        if (!window_fill(scan->window, address, range.end)) {
            address = align_up(address + 1, PAGE_BYTES);
            continue;
        }
        while (address < scan->window->held.end) {
            size_t count = min_u64((scan->window->held.end - address) / 8, BATCH_WORDS);
            scan_root_batch(scan, address, count);
            address += count * 8;
        }
    }
}

/* Steps over the objects within the range, such as chunks that have mappings of their own. */
static void scan_root_range(struct root_scan *scan, struct range range)
{
    const struct heap_graph *graph = scan->heap->graph;
    uint64_t next = range.start;
    for (uint32_t object = address_index_next(scan->index, next);
         object < heap_graph_count(graph) && graph->addresses.items[object] < range.end; object++) {
        scan_root_words(scan, (struct range){next, graph->addresses.items[object]});
        next = graph->addresses.items[object] + graph->sizes.items[object];
    }
    scan_root_words(scan, (struct range){next, range.end});
}

/* A stack within another comes later, and so has the last word. */
void heap_assign_roots(const struct heap *heap, struct heap_root_vector *roots)
{
    VECTOR_EACH (stack, &heap->stacks->threads) {
        size_t first = LOWER_BOUND(i, roots->count, roots->items[i].address < stack->range.start);
        for (size_t i = first; i < roots->count && roots->items[i].address < stack->range.end;
             i++) {
            roots->items[i].kind = ROOT_STACK;
            roots->items[i].tid = heap->threads.items[stack->thread].tid;
        }
    }
}

static void scan_roots(const struct heap *heap, const struct address_index *index,
                       struct scan_notes *notes)
{
    AUTO(free) struct window *window = window_create(heap->target);
    AUTO(free) bool *has_object = sieve_pages(heap->graph);
    AUTO(free) struct window *shadow = heap->shadow_offset ? window_create(heap->target) : NULL;
    struct root_scan scan = {
        heap, index, notes, window, .has_object = has_object, .shadow = shadow};
    SCOPED(range_vector_deinit) struct range_vector ranges = {0};
    roots_find_ranges(heap, &ranges);
    VECTOR_EACH (range, &ranges)
        scan_root_range(&scan, *range);
    heap_assign_roots(heap, &heap->graph->roots);
    ranges.count = 0;
    VECTOR_EACH (block, &heap->pool_memory) {
        if (range_size(*block) < LARGE_OBJECT_BYTES)
            range_vector_push(&ranges, *block);
        else
            target_used_ranges(heap->target, *block, &ranges);
    }
    scan.is_in_pool_memory = true;
    VECTOR_EACH (range, &ranges)
        scan_root_range(&scan, *range);
    scan.is_in_pool_memory = false;
    VECTOR_EACH (thread, &heap->threads)
        scan_registers(&scan, thread);
    VECTOR_EACH (pointer, &heap->stacks->disguised)
        add_root(&scan, (struct heap_root){pointer->address, .kind = ROOT_MEMORY}, pointer->value);
}

static void scan_all(const struct heap *heap, const struct address_index *index,
                     struct scan_notes *notes)
{
    struct heap_graph *graph = heap->graph;
    free(TAKE(graph->first_edges));
    graph->edges.count = graph->edge_words.count = graph->roots.count = 0;
    scan_notes_deinit(notes);
    scan_objects(heap, index, notes);
    if (heap_graph_count(graph))
        scan_roots(heap, index, notes);
}

struct error *heap_scan(struct heap *heap)
{
    struct heap_graph *graph = heap->graph;
    if (graph->addresses.count >= EDGE_INTERIOR - 1)
        return error_new("the heap has more than 2,147,483,646 blocks");
    ranges_normalise(&heap->not_roots);
    heap->stacks = stacks_create(heap);
    SCOPED(address_index_deinit) struct address_index index;
    address_index_init(&index, graph);
    SCOPED(scan_notes_deinit) struct scan_notes notes = {0};
    scan_all(heap, &index, &notes);
    /* Only the scan finds coroutines, and only a program that has some pays for another. */
    if (heap_graph_count(graph) && coroutines_find(heap, &notes.marks))
        scan_all(heap, &index, &notes);
    if (graph->edges.count > UINT32_MAX || graph->roots.count > UINT32_MAX)
        return error_new("the heap has more than 4,294,967,295 pointers");
    interior_resolve(heap, &notes.interiors);
    return NULL;
}

uint32_t heap_block_at(const struct heap *heap, uint64_t address)
{
    uint32_t above = heap_graph_first_from(heap->graph, address + 1);
    return above && range_contains(heap_block_range(heap, above - 1), address) ? above - 1
                                                                               : NO_INDEX;
}

void heap_add_threads(struct heap *heap)
{
    VECTOR_EACH (thread, &heap->target->threads) {
        const struct user_regs_struct *r = &thread->registers;
        struct root_thread root = {thread->tid, r->rsp, r->fs_base, .has_red_zone = true,
                                   .doubtful_registers = thread->doubtful_registers};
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
    range_vector_deinit(&heap->pool_memory);
    range_vector_deinit(&heap->own_mappings);
    range_vector_deinit(&heap->cut_objects);
    if (heap->stacks)
        stacks_destroy(TAKE(heap->stacks));
}
