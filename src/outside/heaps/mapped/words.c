#include "heaps/mapped/words.h"

#include "base/bits.h"
#include "base/parallel.h"
#include "base/ranges.h"
#include "heaps/roots.h"
#include "heaps/stacks/stacks.h"
#include "heaps/window.h"

enum {
    BATCH_BYTES = 4 << 20,
    LONGEST_BATCH_BYTES = 1 << 30, /* with its gaps */
    LONGEST_GAP_BYTES = 4096,      /* between blocks that are read together */
};

struct word_search {
    struct mapped_words *found;
    const struct heap *heap;
    struct range span;         /* of the runs */
    struct range_vector roots; /* a set */
    struct range_vector read;  /* a set: those, the blocks, and short gaps between blocks */
};

static inline void mark(uint64_t *bits, uint32_t granule)
{
    uint64_t *cell = &bits[granule / 64], bit = UINT64_C(1) << granule % 64;
    if (!(__atomic_load_n(cell, __ATOMIC_RELAXED) & bit))
        __atomic_fetch_or(cell, bit, __ATOMIC_RELAXED);
}

/* *@at is the run to try first, and becomes the one that was found. */
static inline bool note(const struct mapped_words *found, uint64_t word, size_t *at,
                        struct mapped_word *out)
{
    const struct mapped_run *runs = found->runs->items;
    uint64_t value = word_untagged(word);
    if (!range_contains(runs[*at].range, value)) {
        size_t next = LOWER_BOUND(i, found->runs->count, runs[i].range.end <= value);
        if (next == found->runs->count || value < runs[next].gap_start)
            return false;
        /* A gap may be so large that any number falls into it. What mmap returns starts a page. */
        if (value < runs[next].range.start && (word != value || word % PAGE_BYTES != 0))
            return false;
        *at = next;
    }
    if (unlikely(word_has_chance_tag(word)))
        return false;
    uint64_t start = runs[*at].range.start;
    out->is_short = value < start;
    out->is_inner = value < start || value % 8 != 0;
    out->granule = found->first_granules.items[*at] + (max_u64(value, start) - start) / 8;
    mark(out->is_short ? found->pointed_before : found->pointed_at, out->granule);
    return true;
}

bool mapped_words_note(const struct mapped_words *found, uint64_t value, struct mapped_word *out)
{
    return note(found, value, &(size_t){0}, out);
}

/* Whether the word at @address is alive. If so, *@alive becomes some more memory that is. */
static bool is_alive(const struct word_search *search, uint64_t address, struct range *alive)
{
    const struct range *root = ranges_find(&search->roots, address);
    if (root) {
        *alive = *root;
        return true;
    }
    const struct heap *heap = search->heap;
    uint32_t block = heap_block_at(heap, address);
    if (block == NO_INDEX || ranges_find(&heap->stacks->dead, address))
        return false;
    *alive = (struct range){address, min_u64(heap_block_range(heap, block).end,
                                             ranges_next_edge(&heap->stacks->dead, address))};
    return true;
}

static void scan_window(const struct word_search *search, const struct window *window,
                        struct mapped_batch *batch)
{
    const struct range span = search->span;
    struct range alive = {0};
    size_t run = 0, count = range_size(window->held) / 8;
    for (size_t i = 0; i < count; i++) {
        if (likely(!range_contains(span, word_untagged(window->words[i]))))
            continue;
        uint64_t address = window->held.start + i * 8;
        struct mapped_word word = {.place = (address - batch->range.start) / 8};
        if ((range_contains(alive, address) || is_alive(search, address, &alive)) &&
            note(search->found, window->words[i], &run, &word))
            mapped_word_vector_push(&batch->words, word);
    }
}

static void scan_batch(void *context, size_t number)
{
    const struct word_search *search = context;
    struct mapped_batch batch = search->found->batches.items[number];
    AUTO(free) struct window *window = window_create(search->heap->target);
    SCOPED(range_vector_deinit) struct range_vector parts = {0};
    ranges_within(&search->read, batch.range, &parts);
    VECTOR_EACH (part, &parts) {
        for (uint64_t address = part->start; address < part->end;) {
            if (window_fill(window, address, part->end))
                scan_window(search, window, &batch);
            address =
                range_size(window->held) ? window->held.end : align_up(address + 1, PAGE_BYTES);
        }
    }
    search->found->batches.items[number] = batch;
}

static void list_blocks(const struct heap *heap, struct range_vector *out)
{
    struct range dense = {0};
    for (uint32_t block = 0; block < heap_graph_count(heap->graph); block++) {
        struct range range = heap_block_range(heap, block);
        if (range_size(range) >= LARGE_OBJECT_BYTES) {
            target_used_ranges(heap->target, range, out);
        } else if (range.start < dense.end + LONGEST_GAP_BYTES) {
            dense.end = range.end;
        } else {
            range_vector_push(out, dense);
            dense = range;
        }
    }
    range_vector_push(out, dense);
}

static void plan_batches(struct word_search *search)
{
    roots_find_ranges(search->heap, &search->roots);
    ranges_normalise(&search->roots);
    range_vector_push_all(&search->read, &search->roots);
    list_blocks(search->heap, &search->read);
    VECTOR_EACH (range, &search->read)
        *range = (struct range){align_up(range->start, 8), align_down(range->end, 8)};
    ranges_normalise(&search->read);

    struct mapped_batch_vector *batches = &search->found->batches;
    uint64_t room = 0;
    VECTOR_EACH (range, &search->read) {
        for (uint64_t start = range->start, end; start < range->end; start = end) {
            if (!room ||
                start - batches->items[batches->count - 1].range.start > LONGEST_BATCH_BYTES) {
                mapped_batch_vector_push(batches, (struct mapped_batch){.range.start = start});
                room = BATCH_BYTES;
            }
            end = min_u64(range->end, start + room);
            room -= end - start;
            batches->items[batches->count - 1].range.end = end;
        }
    }
}

void mapped_words_find(struct mapped_words *found, const struct heap *heap,
                       struct mapped_run_vector *runs)
{
    const uint64_t most_granules = align_down(UINT32_MAX, PAGE_BYTES);
    *found = (struct mapped_words){.runs = runs};
    uint64_t count = 0;
    VECTOR_EACH (run, runs) {
        if (count == most_granules)
            break;
        u32_vector_push(&found->first_granules, count);
        run->range.end = min_u64(run->range.end, run->range.start + (most_granules - count) * 8);
        count += align_up(range_size(run->range) / 8, 64);
    }
    runs->count = u32_vector_push(&found->first_granules, count);
    found->pointed_at = bits_create(count);
    found->pointed_before = bits_create(count);

    struct word_search search = {
        found, heap, .span = {runs->items[0].gap_start, runs->items[runs->count - 1].range.end}};
    plan_batches(&search);
    parallel_for(found->batches.count, scan_batch, &search);
    range_vector_deinit(&search.roots);
    range_vector_deinit(&search.read);
}

void mapped_words_deinit(struct mapped_words *found)
{
    VECTOR_EACH (batch, &found->batches)
        mapped_word_vector_deinit(&batch->words);
    mapped_batch_vector_deinit(&found->batches);
    u32_vector_deinit(&found->first_granules);
    free(found->pointed_at);
    free(found->pointed_before);
}
