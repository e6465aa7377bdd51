/* The layouts are those of malloc/malloc.c and malloc/arena.c, from glibc 2.27 on. */
#include "heaps/glibc/glibc.h"

#include <string.h>

enum {
    ARENA_HEAP_BYTES = 64 << 20, /* the alignment and largest size of another arena's heap */
    ARENA_BINS_OFFSET = 112,
    ARENA_BIN_COUNT = 127,
    ARENA_BYTES = 2200,
};

/* An empty bin points to itself, as a chunk, both ways. The last bin is never used. */
static bool find_main_arena(const struct target *target, struct range data, uint64_t *out)
{
    size_t count = (data.end - data.start) / 8;
    AUTO(free) uint64_t *words = NEW_ARRAY(uint64_t, count);
    count = target_read(target, data.start, words, count * 8) / 8;
    for (size_t i = count; i-- > 1;) {
        uint64_t bin = data.start + (i - 1) * 8;
        if (words[i] == bin - 16 && words[i - 1] == bin - 16) {
            *out = bin - (ARENA_BIN_COUNT - 1) * 16 - ARENA_BINS_OFFSET;
            return true;
        }
    }
    return false;
}

static void find_arena_heaps(const struct target *target, struct range mapping,
                             struct range_vector *out)
{
    for (uint64_t start = align_up(mapping.start, ARENA_HEAP_BYTES); start < mapping.end;
         start += ARENA_HEAP_BYTES) {
        struct {
            uint64_t arena, previous, used_bytes, writable_bytes;
        } heap;
        if (target_read(target, start, &heap, sizeof heap) != sizeof heap)
            continue;
        /* An arena's state comes right after the header of its first heap. */
        uint64_t arena_offset = heap.arena % ARENA_HEAP_BYTES;
        if (arena_offset >= sizeof heap && arena_offset <= 2 * sizeof heap &&
            heap.previous % ARENA_HEAP_BYTES == 0 && heap.used_bytes &&
            heap.used_bytes <= heap.writable_bytes && heap.writable_bytes <= ARENA_HEAP_BYTES)
            range_vector_push(out, (struct range){start, start + heap.writable_bytes});
    }
}

void glibc_find_malloc_memory(const struct target *target, struct range libc, uint64_t break_start,
                              struct range_vector *out)
{
    VECTOR_EACH (mapping, &target->mappings) {
        struct range range = mapping->range;
        uint64_t arena;
        /* The program may have protected a part of the break. */
        if (strcmp(mapping->path, "[heap]") == 0)
            range_vector_push(out, (struct range){max_u64(range.start, break_start), range.end});
        else if (!mapping->writable)
            continue;
        else if (!mapping->path[0])
            find_arena_heaps(target, range, out);
        else if (range_contains(libc, range.start) && find_main_arena(target, range, &arena))
            range_vector_push(out, (struct range){arena, arena + ARENA_BYTES});
    }
}
