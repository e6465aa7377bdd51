#include "heaps/glibc/glibc_chunks.h"

#include "heaps/glibc/glibc_arena.h"

enum {
    CONVINCING_CHUNKS = 8,
    /* Two or three such chunks close a region of the main arena that it could not extend. */
    FENCE_BYTES = 16,
};

enum step {
    STEP_USED,
    STEP_FREE,
    STEP_TOP,
    STEP_FENCE,
    STEP_BAD,
};

static inline uint64_t size_word(struct chunk_walk *walk, uint64_t chunk)
{
    return window_word(walk->window, chunk + 8);
}

static inline uint64_t size_of(uint64_t word)
{
    return word & ~(uint64_t)CHUNK_FLAGS;
}

/* What is at @chunk. For a chunk in use or free, *@next is the one that follows. */
static inline enum step judge(struct chunk_walk *walk, const struct chunk_run *run, uint64_t chunk,
                              uint64_t *next)
{
    if (unlikely(chunk == run->top))
        return STEP_TOP;
    uint64_t word = size_word(walk, chunk), bytes = size_of(word);
    uint64_t limit = run->top - chunk < run->range.end - chunk ? run->top : run->range.end;
    uint64_t foreign = 8 | CHUNK_IS_MAPPED | (run->is_main ? CHUNK_IN_OTHER_ARENA : 0);
    if (unlikely(word & foreign || !bytes || bytes > limit - chunk))
        return STEP_BAD;
    *next = chunk + bytes;
    if (unlikely(run->range.end - *next <= CHUNK_HEADER_BYTES) && !run->is_main)
        return STEP_FENCE; /* a full heap ends in a short chunk and an empty one */
    if (unlikely(bytes == FENCE_BYTES))
        return size_of(size_word(walk, *next)) == FENCE_BYTES ? STEP_FENCE : STEP_BAD;
    if (unlikely(*next == run->range.end))
        return run->top ? STEP_BAD : STEP_TOP;
    /* A free chunk repeats its size at its end. Without that it is the next header that is bad. */
    bool is_free =
        !(size_word(walk, *next) & CHUNK_FOLLOWS_USED) && window_word(walk->window, *next) == bytes;
    return is_free ? STEP_FREE : STEP_USED;
}

bool chunk_walk_is_likely(struct chunk_walk *walk, const struct chunk_run *run)
{
    uint64_t chunk = run->range.start;
    for (unsigned count = 0; count < CONVINCING_CHUNKS; count++) {
        enum step step = judge(walk, run, chunk, &chunk);
        if (step == STEP_BAD || (step == STEP_USED && chunk != run->top &&
                                 !(size_word(walk, chunk) & CHUNK_FOLLOWS_USED)))
            return false;
        if (step == STEP_TOP || step == STEP_FENCE)
            break;
    }
    return true;
}

static bool is_readable(struct chunk_walk *walk, uint64_t address)
{
    window_word(walk->window, address);
    return range_contains(walk->window->held, address);
}

/* What a mapping lacks is its end: a core is cut short, or a file is. */
static uint64_t end_of_gap(const struct target *target, uint64_t address)
{
    VECTOR_EACH (mapping, &target->mappings)
        if (address < mapping->range.end)
            return align_up(
                address < mapping->range.start ? mapping->range.start : mapping->range.end, 16);
    return UINT64_MAX;
}

/* The first likely chunk from @address on, or the run's end. */
static uint64_t find_footing(struct chunk_walk *walk, const struct chunk_run *run, uint64_t address)
{
    for (struct chunk_run rest = *run; address < run->range.end; address += 16) {
        rest.range.start = address;
        if (!is_readable(walk, address))
            address = end_of_gap(walk->window->target, address) - 16;
        else if (chunk_walk_is_likely(walk, &rest))
            return address;
    }
    return run->range.end;
}

static uint64_t skip_damage(struct chunk_walk *walk, const struct chunk_run *run, uint64_t chunk)
{
    uint64_t footing = find_footing(walk, run, chunk + 16);
    if (!is_readable(walk, chunk + 8)) {
        walk->missing_bytes += footing - chunk;
        return footing;
    }
    walk->skipped_bytes += footing - chunk;
    if (walk->damage_count++)
        return footing;
    const struct heap_graph *graph = walk->heap->graph;
    size_t last = graph->addresses.count - 1;
    walk->first_damage.address = chunk + 8;
    if (graph->addresses.count &&
        graph->addresses.items[last] + graph->sizes.items[last] == chunk + 8)
        walk->first_damage.preceding = (struct range){graph->addresses.items[last], chunk + 8};
    return footing;
}

static inline void add_block(struct heap_graph *graph, uint64_t chunk, uint64_t usable_bytes)
{
    u64_vector_push(&graph->addresses, chunk + CHUNK_HEADER_BYTES);
    u64_vector_push(&graph->sizes, usable_bytes);
}

/* Moves *@chunk to the first that is neither in use nor free, and says what that is. */
static enum step walk_sound_chunks(struct chunk_walk *walk, const struct chunk_run *run,
                                   uint64_t *chunk)
{
    for (uint64_t next = 0;;) {
        enum step step = judge(walk, run, *chunk, &next);
        if (unlikely(step > STEP_FREE))
            return step;
        /* A block may use the first word of the next header. */
        if (step == STEP_USED)
            add_block(walk->heap->graph, *chunk, next - *chunk - 8);
        *chunk = next;
        if (unlikely(step == STEP_USED && !(size_word(walk, next) & CHUNK_FOLLOWS_USED)))
            return STEP_BAD;
    }
}

/* Where the memory ends that starts with the top chunk or the fence at @chunk. */
static uint64_t end_of_closing(struct chunk_walk *walk, const struct chunk_run *run, uint64_t chunk,
                               enum step step)
{
    if (!run->is_main)
        return run->range.end;
    if (step == STEP_TOP)
        return chunk + size_of(size_word(walk, chunk));
    while (chunk < run->range.end && size_of(size_word(walk, chunk)) == FENCE_BYTES)
        chunk += FENCE_BYTES;
    return chunk;
}

uint64_t chunk_walk_run(struct chunk_walk *walk, const struct chunk_run *run)
{
    for (uint64_t chunk = run->range.start; chunk < run->range.end;) {
        uint64_t start = chunk;
        enum step step = walk_sound_chunks(walk, run, &chunk);
        uint64_t end = step == STEP_BAD ? chunk : end_of_closing(walk, run, chunk, step);
        uint64_t top_bytes = step == STEP_TOP ? size_of(size_word(walk, chunk)) : 0;
        bool is_top_sound = top_bytes >= CHUNK_LEAST_BYTES && top_bytes <= run->range.end - chunk &&
                            (chunk + top_bytes) % PAGE_BYTES == 0;
        if (step == STEP_TOP && !is_top_sound)
            step = STEP_BAD;
        range_vector_push(
            &walk->heap->not_roots,
            (struct range){start, step == STEP_BAD && chunk == run->top ? run->range.end : end});
        if (step == STEP_BAD && chunk == run->top) {
            skip_damage(walk, &(struct chunk_run){.range = {chunk, chunk + 16}}, chunk);
            break;
        }
        if (step == STEP_BAD)
            chunk = skip_damage(walk, run, chunk);
        else if (step == STEP_FENCE && run->spans_gaps)
            chunk = find_footing(walk, run, end);
        else
            return end;
    }
    return run->range.end;
}

/* Up to glibc 2.42 a mapped chunk's size reaches the mapping's end; later it stops a header short.
 */
static bool is_mapped_chunk(struct chunk_walk *walk, uint64_t page, uint64_t lead, uint64_t limit)
{
    uint64_t word = size_word(walk, page + lead), bytes = size_of(word);
    return (word & CHUNK_FLAGS) == CHUNK_IS_MAPPED && bytes >= CHUNK_LEAST_BYTES &&
           bytes <= limit - page - lead && window_word(walk->window, page + lead) == lead &&
           ((lead + bytes) % PAGE_BYTES == 0 ||
            (lead + bytes + CHUNK_HEADER_BYTES) % PAGE_BYTES == 0);
}

/* memalign leaves the mapping's first header behind, out of date after a realloc, and writes the
 * true one before an aligned address. Its first word is its distance from the mapping's start. */
static uint64_t find_aligned_lead(struct chunk_walk *walk, uint64_t page, uint64_t limit)
{
    for (uint64_t alignment = 32; alignment < limit - page; alignment *= 2) {
        uint64_t lead = align_up(page + CHUNK_HEADER_BYTES, alignment) - CHUNK_HEADER_BYTES - page;
        if (is_mapped_chunk(walk, page, lead, limit))
            return lead;
        if (lead < CHUNK_LEAST_BYTES && is_mapped_chunk(walk, page, lead + alignment, limit))
            return lead + alignment;
    }
    return 0;
}

uint64_t chunk_walk_mapped(struct chunk_walk *walk, uint64_t page, uint64_t limit)
{
    if (!is_mapped_chunk(walk, page, 0, UINT64_MAX))
        return 0;
    uint64_t lead = find_aligned_lead(walk, page, limit);
    if (!is_mapped_chunk(walk, page, lead, limit))
        return 0;
    uint64_t chunk = page + lead, bytes = size_of(size_word(walk, chunk));
    uint64_t end = align_up(chunk + bytes, PAGE_BYTES);
    add_block(walk->heap->graph, chunk, bytes - (chunk + bytes == end ? CHUNK_HEADER_BYTES : 8));
    range_vector_push(&walk->heap->not_roots, (struct range){page, end});
    return end;
}
