#include "probes/slots.h"

#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/engine.h"

/* Sizes rise by 16 bytes up to 256, and from there by four steps for each doubling. */
enum {
    EVEN_CLASSES = 16,
    CLASS_COUNT = EVEN_CLASSES + 4 * 32,
    BATCH = SLOTS_CACHED / 2,
    GROWTH_BYTES = 2 << 20,
};

/* Small slots lie in the first half of the range, where huge pages pay. */
#define LARGE_START (SLOTS_START + SLOTS_BYTES / 2)

struct chunk {
    uint32_t first; /* of a large slot's chunks */
    uint32_t class_plus_one;
};

struct batch {
    struct batch *next;
    uint64_t starts[BATCH];
};

static struct size_class {
    uint64_t bytes, reciprocal;
    struct range fresh;    /* what is left of the newest chunk */
    struct batch *batches; /* full for small slots; a large one has a batch to itself */
} classes[CLASS_COUNT];

static struct chunk *chunks;
static struct batch *spare_batches;
static uint64_t small_end = SLOTS_START, large_end = LARGE_START;
static void (*tell_of_chunks)(struct range, uint64_t);

static unsigned class_for(uint64_t bytes)
{
    if (bytes <= 16 * EVEN_CLASSES)
        return (bytes - 1) / 16;
    unsigned top = 63 - __builtin_clzll(bytes - 1);
    return EVEN_CLASSES + 4 * (top - 8) + ((bytes - 1) >> (top - 2) & 3);
}

static bool map(struct range range, int protection, int flags)
{
    return RAW_SYSCALL(mmap, range.start, range.end - range.start, protection,
                       MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0) == (long)range.start;
}

bool slots_init(void (*on_new_chunks)(struct range, uint64_t))
{
    tell_of_chunks = on_new_chunks;
    for (unsigned i = 0; i < CLASS_COUNT; i++) {
        classes[i].bytes =
            i < EVEN_CLASSES ? 16 * (i + 1) : (UINT64_C(5) + i % 4) << ((i - EVEN_CLASSES) / 4 + 6);
        classes[i].reciprocal = slots_reciprocal(classes[i].bytes);
    }
    if (!map((struct range){SLOTS_START, SLOTS_START + SLOTS_BYTES}, PROT_NONE,
             MAP_NORESERVE | MAP_FIXED_NOREPLACE))
        return false;
    RAW_SYSCALL(madvise, SLOTS_START, SLOTS_BYTES, MADV_DONTDUMP);
    chunks = engine_allocate(SLOTS_CHUNK_COUNT * sizeof *chunks);
    return true;
}

static void add_chunks(struct range range, unsigned class)
{
    uint32_t first = (range.start - SLOTS_START) >> SLOTS_CHUNK_SHIFT;
    for (uint64_t i = 0; i < (range.end - range.start) >> SLOTS_CHUNK_SHIFT; i++)
        chunks[first + i] = (struct chunk){first, class + 1};
    tell_of_chunks(range, classes[class].bytes);
}

static struct batch *push_batch(struct size_class *class)
{
    if (!spare_batches) {
        struct batch *many = engine_allocate(SLOTS_CACHED * PAGE_BYTES);
        for (size_t i = 1; i < SLOTS_CACHED * PAGE_BYTES / sizeof *many; i++)
            many[i - 1].next = &many[i];
        spare_batches = many;
    }
    struct batch *batch = spare_batches;
    spare_batches = batch->next;
    batch->next = class->batches;
    return class->batches = batch;
}

/* Its contents last as long as the lock is held. */
static const struct batch *pop_batch(struct size_class *class)
{
    struct batch *batch = class->batches;
    class->batches = batch->next;
    batch->next = spare_batches;
    return spare_batches = batch;
}

static bool open_chunk(unsigned class)
{
    if (small_end % GROWTH_BYTES == 0) {
        if (small_end == LARGE_START || !map((struct range){small_end, small_end + GROWTH_BYTES},
                                             PROT_READ | PROT_WRITE, MAP_FIXED))
            return false;
        if (small_end - SLOTS_START >= 4 * GROWTH_BYTES)
            RAW_SYSCALL(madvise, small_end, GROWTH_BYTES, MADV_HUGEPAGE);
    }
    classes[class].fresh = (struct range){small_end, small_end + SLOTS_CHUNK_BYTES};
    small_end += SLOTS_CHUNK_BYTES;
    add_chunks(classes[class].fresh, class);
    return true;
}

/* New slots come out in order of address. */
static void refill(struct slot_cache *cache, unsigned number)
{
    struct size_class *class = &classes[number];
    engine_lock();
    if (class->batches) {
        memcpy(cache->starts[number], pop_batch(class)->starts, sizeof class->batches->starts);
        cache->counts[number] = BATCH;
    } else if (class->fresh.end - class->fresh.start >= class->bytes || open_chunk(number)) {
        uint32_t count = min_u64(BATCH, (class->fresh.end - class->fresh.start) / class->bytes);
        cache->counts[number] = count;
        for (; count--; class->fresh.start += class->bytes)
            cache->starts[number][count] = class->fresh.start;
    }
    engine_unlock();
}

static uint64_t large_bytes(unsigned class)
{
    return align_up(classes[class].bytes, SLOTS_CHUNK_BYTES);
}

/* Without MAP_NORESERVE, the kernel refuses the sizes that it would refuse to malloc. */
static struct range take_large(unsigned class)
{
    engine_lock();
    const struct batch *known = classes[class].batches;
    uint64_t start = known ? known->starts[0] : large_end;
    struct range slot = {start, start + large_bytes(class)};
    if (!slots_contain(slot.end) ||
        (!(known && slot_is_kept(slot)) && !map(slot, PROT_READ | PROT_WRITE, MAP_FIXED))) {
        slot = (struct range){0};
    } else if (known) {
        pop_batch(&classes[class]);
    } else {
        large_end = slot.end;
        add_chunks(slot, class);
    }
    engine_unlock();
    return slot;
}

struct range slots_take(struct slot_cache *cache, uint64_t bytes)
{
    if (unlikely(bytes > SLOTS_SMALL_BYTES_MAX))
        return bytes < SLOTS_BYTES / 2 ? take_large(class_for(bytes)) : (struct range){0};
    unsigned class = class_for(bytes);
    if (unlikely(!cache->counts[class]))
        refill(cache, class);
    if (unlikely(!cache->counts[class]))
        return (struct range){0};
    uint32_t left = --cache->counts[class];
    uint64_t start = cache->starts[class][left];
    return (struct range){start, start + classes[class].bytes};
}

void slots_unmap(struct range slot)
{
    map(slot, PROT_NONE, MAP_FIXED | MAP_NORESERVE);
}

static void give_large(struct range slot)
{
    if (!slot_is_kept(slot))
        slots_unmap(slot);
    else if (RAW_SYSCALL(madvise, slot.start, slot.end - slot.start, MADV_DONTNEED) != 0)
        memset((void *)slot.start, 0, slot.end - slot.start); /* the program has locked it */
    const struct chunk *chunk = &chunks[(slot.start - SLOTS_START) >> SLOTS_CHUNK_SHIFT];
    engine_lock();
    push_batch(&classes[chunk->class_plus_one - 1])->starts[0] = slot.start;
    engine_unlock();
}

void slots_give(struct slot_cache *cache, struct range slot)
{
    if (unlikely(!slot_is_small(slot))) {
        give_large(slot);
        return;
    }
    unsigned class = class_for(slot.end - slot.start);
    if (unlikely(cache->counts[class] == SLOTS_CACHED)) {
        cache->counts[class] -= BATCH;
        engine_lock();
        memcpy(push_batch(&classes[class])->starts, &cache->starts[class][BATCH],
               BATCH * sizeof(uint64_t));
        engine_unlock();
    }
    cache->starts[class][cache->counts[class]++] = slot.start;
}

struct range slots_find(uint64_t address)
{
    const struct chunk *chunk = &chunks[(address - SLOTS_START) >> SLOTS_CHUNK_SHIFT];
    if (unlikely(!slots_contain(address) || !chunk->class_plus_one))
        return (struct range){0};
    unsigned class = chunk->class_plus_one - 1;
    uint64_t base = SLOTS_START + ((uint64_t)chunk->first << SLOTS_CHUNK_SHIFT);
    if (unlikely(class >= SLOTS_SMALL_CLASSES))
        return (struct range){base, base + large_bytes(class)};
    uint64_t bytes = classes[class].bytes;
    uint64_t start =
        base + ((address - base) * classes[class].reciprocal >> SLOTS_RECIPROCAL_SHIFT) * bytes;
    return start + bytes <= base + SLOTS_CHUNK_BYTES ? (struct range){start, start + bytes}
                                                     : (struct range){0};
}
