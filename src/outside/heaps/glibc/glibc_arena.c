/* The layouts are those of malloc/malloc.c and malloc/arena.c. Versions differ in what comes before
 * an arena's bins, so all is measured from those. */
#include "heaps/glibc/glibc_arena.h"

#include <string.h>

enum {
    BIN_COUNT = 127,
    BINS_BYTES = BIN_COUNT * 16,
    FASTBINS_BYTES = 10 * 8,
    MOST_BYTES_BEFORE_BINS = 112,
    BYTES_BEFORE_OLD_BINS = 104, /* up to glibc 2.26 */
    NONCONTIGUOUS_FLAG = 2,
    MOST_ARENAS = 1 << 16,

    /* Offsets from the bins. */
    TOP_OFFSET = -16,
    NEXT_OFFSET = BINS_BYTES + 16,
    THREADS_OFFSET = NEXT_OFFSET + 16,
};

/* An empty bin points to itself, as a chunk, both ways. The last bin is never used. */
static bool is_empty_bin(uint64_t address, const uint64_t words[2])
{
    return words[0] == address - CHUNK_HEADER_BYTES && words[1] == words[0];
}

static struct glibc_arena read_fields(const struct target *target, uint64_t start, uint64_t bins)
{
    /* Most versions before 2.23 have no count of threads, and the bytes come a word sooner. */
    uint64_t sizes = bins + THREADS_OFFSET;
    if (bins - start != BYTES_BEFORE_OLD_BINS || target_word(target, sizes) < PAGE_BYTES)
        sizes += 8;
    uint64_t top = bins + TOP_OFFSET;
    return (struct glibc_arena){
        .state = {start, sizes + 16},
        .fastbins = {top - start > FASTBINS_BYTES ? top - FASTBINS_BYTES : top, top},
        .top = target_word(target, top),
        .next = target_word(target, bins + NEXT_OFFSET),
        .system_bytes = target_word(target, sizes),
        .is_contiguous = !(target_word(target, start) >> 32 & NONCONTIGUOUS_FLAG),
    };
}

bool glibc_arena_read(const struct target *target, uint64_t address, struct glibc_arena *out)
{
    for (uint64_t bins = address + MOST_BYTES_BEFORE_BINS; bins > address; bins -= 8) {
        uint64_t last = bins + BINS_BYTES - 16, words[2];
        if (target_read(target, last, words, sizeof words) == sizeof words &&
            is_empty_bin(last, words)) {
            *out = read_fields(target, address, bins);
            return true;
        }
    }
    return false;
}

/* The ring of arenas leads back to the start of the one whose bins these are. */
static bool find_start(const struct target *target, uint64_t bins, struct glibc_arena *out)
{
    uint64_t address = target_word(target, bins + NEXT_OFFSET);
    for (unsigned seen = 0; seen < MOST_ARENAS && glibc_arena_read(target, address, out); seen++) {
        if (bins - address <= MOST_BYTES_BEFORE_BINS)
            return true;
        address = out->next;
    }
    return false;
}

/* Drops @words, which were read at @start, from their end down to an empty bin. Returns where the
 * bins begin if that is the last of them, or 0 if there is none. */
static uint64_t previous_bins(struct u64_vector *words, uint64_t start)
{
    for (; words->count > 1; words->count--)
        if (is_empty_bin(start + (words->count - 2) * 8, &words->items[words->count - 2]))
            return start + words->count-- * 8 - BINS_BYTES;
    return 0;
}

bool glibc_arena_find_main(const struct target *target, struct range data, struct glibc_arena *out)
{
    SCOPED(u64_vector_deinit) struct u64_vector words = target_read_words(target, data);
    for (uint64_t bins; (bins = previous_bins(&words, data.start));)
        if (find_start(target, bins, out))
            return true;
    return false;
}

bool glibc_arena_read_heap(const struct target *target, uint64_t address, struct glibc_heap *out)
{
    struct {
        uint64_t arena, previous, used_bytes, writable_bytes;
    } header;
    if (address % ARENA_HEAP_BYTES != 0 ||
        target_read(target, address, &header, sizeof header) != sizeof header)
        return false;
    /* An arena's state comes right after the header of its first heap. */
    uint64_t header_bytes = header.arena % ARENA_HEAP_BYTES;
    *out = (struct glibc_heap){header.arena, address + header_bytes, address + header.used_bytes,
                               address + header.writable_bytes};
    return header_bytes >= sizeof header && header_bytes <= 2 * sizeof header &&
           header.previous % ARENA_HEAP_BYTES == 0 && header.used_bytes &&
           header.used_bytes <= header.writable_bytes && header.writable_bytes <= ARENA_HEAP_BYTES;
}

static void add_heaps(const struct target *target, struct range mapping, struct range_vector *out)
{
    struct glibc_heap heap;
    for (uint64_t start = align_up(mapping.start, ARENA_HEAP_BYTES); start < mapping.end;
         start += ARENA_HEAP_BYTES)
        if (glibc_arena_read_heap(target, start, &heap))
            range_vector_push(out, (struct range){start, heap.writable_end});
}

/* As it is from glibc 2.27 on. The ring is not followed, since the program may have broken it. */
static void add_main_state(const struct target *target, struct range data, struct range_vector *out)
{
    SCOPED(u64_vector_deinit) struct u64_vector words = target_read_words(target, data);
    uint64_t bins = previous_bins(&words, data.start);
    if (bins)
        range_vector_push(out, read_fields(target, bins - MOST_BYTES_BEFORE_BINS, bins).state);
}

void glibc_find_malloc_memory(const struct target *target, struct range libc, uint64_t break_start,
                              struct range_vector *out)
{
    VECTOR_EACH (mapping, &target->mappings) {
        struct range range = mapping->range;
        /* The program may have protected a part of the break. */
        if (strcmp(mapping->path, "[heap]") == 0)
            range_vector_push(out, (struct range){max_u64(range.start, break_start), range.end});
        else if (mapping->writable && !mapping->path[0])
            add_heaps(target, range, out);
        else if (mapping->writable && range_contains(libc, range.start))
            add_main_state(target, range, out);
    }
}
