#include "probes/heap/slots.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"
#include "probes/undefined/mirror.h"
#include "process/process.h"

/* Sizes rise by 16 bytes up to 256, and from there by eight steps for each doubling. */
enum {
    EVEN_CLASSES = 16,
    CLASS_COUNT = EVEN_CLASSES + 8 * 32,
    BATCH = SLOTS_CACHED / 2,
    LOOK_AHEAD = 3,
    SPARSE_BYTES = 16 << 20, /* of small slots, before the first in SLOTS_DENSE */
    GROWTH_BYTES = 2 << 20,
    CHUNK_WORDS = SLOTS_CHUNK_BYTES / 16 / 64,
    WORTH_LISTING_SHARE = 8,
    SPINS = 256,
    MAPPINGS_MAX = 1 << 15, /* half of the kernel's usual limit */
    /* Free large slots keep this much memory: each, and in all. */
    WARM_PAGES_MAX = 512,
    ALL_WARM_PAGES_MAX = 8192,
};

/* Chunk 0 is not used, so that 0 can end a list. */
struct slot_chunk {
    uint32_t first; /* of a large slot's chunks */
    uint32_t class_plus_one;
    uint32_t next, previous; /* in its class's list, or among the empty ones */
    uint32_t free_count;
    uint16_t warm_pages; /* at the start of a free large slot, which are resident */
    bool is_listed;
    bool is_unmapped;    /* with all of its small slots free, for want of room */
    uint64_t *free_bits; /* for each small slot */
};

/* A chunk of small slots is listed once a good part of it is free, and gives out its slots in order
 * of address. So blocks that are allocated together lie together, as do their entries in all
 * tables. A large slot is listed while it is free. */
static struct size_class {
    uint64_t bytes, reciprocal;
    uint32_t capacity; /* of a chunk */
    uint32_t oldest, newest;
    uint32_t open, open_word; /* the chunk that is giving out slots, and how far it has come */
} classes[CLASS_COUNT];

static struct slot_chunk *chunks;
static uint32_t empty_chunks, all_warm_pages;
static uint64_t small_end = SLOTS_START, large_end = SLOTS_START + SLOTS_BYTES / 2;
static struct slots_client client;
static _Atomic bool is_locked;

void slots_lock(void)
{
    for (unsigned tries = 0; atomic_exchange_explicit(&is_locked, true, memory_order_acquire);) {
        while (atomic_load_explicit(&is_locked, memory_order_relaxed)) {
            if (++tries % SPINS == 0)
                RAW_SYSCALL(sched_yield, 0);
            __builtin_ia32_pause();
        }
    }
}

void slots_unlock(void)
{
    atomic_store_explicit(&is_locked, false, memory_order_release);
}

static unsigned class_for(uint64_t bytes)
{
    if (bytes <= 16 * EVEN_CLASSES)
        return (bytes - 1) / 16;
    unsigned top = 63 - __builtin_clzll(bytes - 1);
    return EVEN_CLASSES + 8 * (top - 8) + ((bytes - 1) >> (top - 3) & 7);
}

void slots_init(struct slots_client wanted)
{
    client = wanted;
    for (unsigned i = 0; i < CLASS_COUNT; i++) {
        unsigned step = i - EVEN_CLASSES;
        classes[i].bytes =
            i < EVEN_CLASSES ? 16 * (i + 1) : (UINT64_C(9) + step % 8) << (step / 8 + 5);
        classes[i].reciprocal = slots_reciprocal(classes[i].bytes);
        classes[i].capacity = SLOTS_CHUNK_BYTES / classes[i].bytes;
    }
    chunks = engine_allocate(SLOTS_CHUNK_COUNT * sizeof *chunks);
}

static uint32_t number_of(uint64_t address)
{
    return (address - SLOTS_START) >> SLOTS_CHUNK_SHIFT;
}

static uint64_t start_of(uint32_t chunk)
{
    return SLOTS_START + ((uint64_t)chunk << SLOTS_CHUNK_SHIFT);
}

static struct range range_of(uint32_t chunk)
{
    return (struct range){start_of(chunk), start_of(chunk + 1)};
}

/* Returns whether there were any. */
static bool unmap_free_chunks(void)
{
    bool has_any = false;
    for (uint32_t i = 1; i < number_of(small_end); i++) {
        struct slot_chunk *chunk = &chunks[i];
        if (!chunk->class_plus_one || chunk->is_unmapped)
            continue;
        const struct size_class *class = &classes[chunk->class_plus_one - 1];
        if (chunk->free_count == class->capacity && class->open != i) {
            space_unmap(range_of(i));
            has_any = chunk->is_unmapped = true;
        }
    }
    return has_any;
}

/* Without MAP_NORESERVE, the kernel refuses the sizes that it would refuse to malloc. */
static long map(struct range range)
{
    long result = space_map(range, 0);
    if (result != -ENOMEM || !footprint_is_tight())
        return result;
    result = unmap_free_chunks() ? space_map(range, 0) : result;
    static bool has_warned;
    if (result == -ENOMEM && range_size(range) < footprint_room() && !has_warned && !mirror_is_on) {
        has_warned = true;
        process_warn(
            "An allocation failed at the hard limit of 'ulimit -v' or 'ulimit -d'. dowse's "
            "own memory counts against that, so it might have succeeded without dowse.");
    }
    return result;
}

/* Maps @bytes at @start or, if the program has taken that, further on. Returns where, or 0. */
static uint64_t grow(uint64_t start, uint64_t bytes, bool is_small)
{
    uint64_t end = is_small ? SLOTS_DENSE.end : SLOTS_START + SLOTS_BYTES;
    for (uint64_t step = GROWTH_BYTES; start + bytes < end; start += step, step *= 2) {
        struct range memory = range_at(start, bytes);
        long result = is_small && client.prepare ? client.prepare(memory) : 0;
        result = result ?: map(memory);
        if (result != -EEXIST)
            return result == 0 ? start : 0;
    }
    return 0;
}

static void assign(struct range range, unsigned class)
{
    for (uint32_t i = number_of(range.start); i < number_of(range.end); i++) {
        chunks[i].first = number_of(range.start);
        chunks[i].class_plus_one = class + 1;
    }
}

static void list(struct size_class *class, uint32_t number)
{
    chunks[number].is_listed = true;
    chunks[number].next = 0;
    chunks[number].previous = class->newest;
    *(class->newest ? &chunks[class->newest].next : &class->oldest) = number;
    class->newest = number;
}

static uint32_t unlist(struct size_class *class, uint32_t number)
{
    struct slot_chunk *chunk = &chunks[number];
    chunk->is_listed = false;
    *(chunk->previous ? &chunks[chunk->previous].next : &class->oldest) = chunk->next;
    *(chunk->next ? &chunks[chunk->next].previous : &class->newest) = chunk->previous;
    return number;
}

/* 0 if there is no memory. */
static uint32_t add_chunk(unsigned class)
{
    static uint64_t *bits, *bits_end;
    if (small_end == SLOTS_START + SPARSE_BYTES)
        small_end = SLOTS_DENSE.start;
    if (small_end % GROWTH_BYTES == 0) {
        uint64_t start = grow(small_end, GROWTH_BYTES, true);
        if (!start)
            return 0;
        if (start >= SLOTS_DENSE.start)
            RAW_SYSCALL(madvise, start, GROWTH_BYTES, MADV_HUGEPAGE);
        small_end = max_u64(start, start_of(1));
    }
    if (bits == bits_end) {
        bits = engine_allocate(SLOTS_CACHED * CHUNK_WORDS * sizeof *bits);
        bits_end = bits + SLOTS_CACHED * CHUNK_WORDS;
    }
    struct range range = range_at(small_end, SLOTS_CHUNK_BYTES);
    small_end = range.end;
    chunks[number_of(range.start)].free_bits = bits;
    bits += CHUNK_WORDS;
    client.on_new_chunks(range, classes[class].bytes);
    return number_of(range.start);
}

static uint32_t take_empty_chunk(unsigned class)
{
    if (!space_heap_may_grow(classes[class].bytes))
        return 0;
    uint32_t number = empty_chunks ? empty_chunks : add_chunk(class),
             count = classes[class].capacity;
    if (!number)
        return 0;
    empty_chunks = empty_chunks ? chunks[number].next : 0;
    assign(range_of(number), class);
    chunks[number].free_count = count;
    memset(chunks[number].free_bits, 0xff, count / 64 * sizeof(uint64_t));
    if (count % 64)
        chunks[number].free_bits[count / 64] = (UINT64_C(1) << count % 64) - 1;
    return number;
}

static void settle(struct size_class *class, uint32_t number)
{
    struct slot_chunk *chunk = &chunks[number];
    if (!chunk->is_listed && chunk->free_count > class->capacity / WORTH_LISTING_SHARE)
        list(class, number);
    if (chunk->free_count == class->capacity && client.lets_chunks_change_size) {
        unlist(class, number);
        chunk->next = empty_chunks;
        empty_chunks = number;
    }
}

/* Makes the class's open chunk usable. If the program has taken its addresses, it is dropped. */
static long map_again(struct size_class *class)
{
    struct slot_chunk *chunk = &chunks[class->open];
    long result = chunk->is_unmapped ? map(range_of(class->open)) : 0;
    if (result == -ENOMEM)
        settle(class, class->open);
    if (result < 0)
        class->open = 0;
    chunk->is_unmapped = result < 0;
    return result;
}

/* The next word of the open chunk that has free slots, or NULL if there is no memory. */
static uint64_t *find_free_word(struct size_class *class)
{
    for (;;) {
        for (; class->open && class->open_word * 64 < class->capacity; class->open_word++)
            if (chunks[class->open].free_bits[class->open_word])
                return &chunks[class->open].free_bits[class->open_word];
        if (class->open)
            settle(class, class->open);
        class->open =
            class->oldest ? unlist(class, class->oldest) : take_empty_chunk(class - classes);
        class->open_word = 0;
        if (!class->open || map_again(class) == -ENOMEM)
            return NULL;
    }
}

static void refill(struct slot_cache *cache, unsigned number)
{
    struct size_class *class = &classes[number];
    uint64_t starts[BATCH], *word;
    uint32_t count = 0, wanted = min_u64(BATCH, class->capacity / 4);
    slots_lock();
    while (count < wanted && (word = find_free_word(class))) {
        starts[count++] =
            start_of(class->open) + (class->open_word * 64 + __builtin_ctzll(*word)) * class->bytes;
        *word &= *word - 1;
        chunks[class->open].free_count--;
    }
    slots_unlock();
    for (uint32_t i = 0; i < count; i++)
        cache->starts[number][count - 1 - i] = starts[i];
    cache->counts[number] = count;
}

/* Slots that end within a chunk save addresses, but each takes one of the kernel's mappings. */
static uint64_t large_bytes(unsigned class)
{
    bool is_sparing = footprint_room() / SLOTS_SMALL_BYTES_MAX < MAPPINGS_MAX;
    return align_up(classes[class].bytes, is_sparing ? PAGE_BYTES : SLOTS_CHUNK_BYTES);
}

/* A free slot whose addresses the program has taken is dropped. Returns the start, or 0. */
static uint64_t reuse_large(unsigned class)
{
    while (classes[class].oldest) {
        uint64_t start = start_of(classes[class].oldest);
        struct range slot = range_at(start, large_bytes(class));
        long result = space_holds(slot) ? 0 : map(slot);
        if (result < 0 && result != -EEXIST)
            return 0;
        struct slot_chunk *chunk = &chunks[unlist(&classes[class], classes[class].oldest)];
        all_warm_pages -= chunk->warm_pages;
        chunk->warm_pages = 0;
        if (result == 0)
            return start;
    }
    return 0;
}

static struct range take_large(uint64_t wanted_bytes, uint64_t replaced_bytes)
{
    if (wanted_bytes >= SLOTS_BYTES / 2 ||
        (wanted_bytes > replaced_bytes && !space_heap_may_grow(wanted_bytes - replaced_bytes)))
        return (struct range){0};
    unsigned class = class_for(wanted_bytes);
    uint64_t bytes = large_bytes(class);
    /* The kernel moves whole page tables between slots that are aligned to them. */
    uint64_t alignment = bytes > GROWTH_BYTES ? GROWTH_BYTES : SLOTS_CHUNK_BYTES;
    slots_lock();
    uint64_t start = reuse_large(class);
    if (!start) {
        start = grow(align_up(large_end, alignment), bytes, false);
        if (start) {
            large_end = align_up(start + bytes, SLOTS_CHUNK_BYTES);
            assign((struct range){start, large_end}, class);
            client.on_new_chunks((struct range){start, large_end}, classes[class].bytes);
        }
    }
    slots_unlock();
    return (struct range){start, start ? start + bytes : 0};
}

struct range slots_take(struct slot_cache *cache, uint64_t bytes)
{
    if (unlikely(bytes > SLOTS_SMALL_BYTES_MAX))
        return take_large(bytes, cache->replaced_bytes);
    unsigned class = class_for(bytes);
    if (unlikely(!cache->counts[class]))
        refill(cache, class);
    if (unlikely(!cache->counts[class]))
        return (struct range){0};
    uint32_t left = --cache->counts[class];
    uint64_t start = cache->starts[class][left];
    cache->upcoming = cache->starts[class][left - min_u64(left, LOOK_AHEAD)];
    return range_at(start, classes[class].bytes);
}

void slots_unmap(struct range slot)
{
    space_unmap(slot);
}

bool slots_move_tail(struct range from, struct range to)
{
    from.start += SLOTS_HEAD_BYTES;
    to.start += SLOTS_HEAD_BYTES;
    return space_move(from, to);
}

/* To clear a page that is resident costs a tenth of the fault that would bring it back. */
static void clear_large(struct range slot)
{
    uint8_t residence[WARM_PAGES_MAX];
    uint64_t bytes = range_size(slot), pages = bytes / PAGE_BYTES, warm = 0;
    /* The program may have freed a stack with its guard page. */
    bool is_writable = RAW_SYSCALL(mprotect, slot.start, bytes, PROT_READ | PROT_WRITE) == 0;
    if (is_writable && pages <= WARM_PAGES_MAX && all_warm_pages + pages <= ALL_WARM_PAGES_MAX &&
        RAW_SYSCALL(mincore, slot.start, bytes, (long)residence) == 0)
        while (warm < pages && (residence[warm] & 1))
            warm++;
    memset((void *)slot.start, 0, warm * PAGE_BYTES);
    private_discard((void *)(slot.start + warm * PAGE_BYTES), bytes - warm * PAGE_BYTES);
    chunks[number_of(slot.start)].warm_pages = warm;
    all_warm_pages += warm;
    /* The first page still shows a stale pointer to the start of the block. */
    if (!warm && mirror_is_on)
        mirror_forget((struct range){slot.start + PAGE_BYTES, slot.end});
}

void slots_give_back(uint64_t address)
{
    uint32_t number = chunks[number_of(address)].first;
    struct size_class *class = &classes[chunks[number].class_plus_one - 1];
    if (likely(class->bytes <= SLOTS_SMALL_BYTES_MAX)) {
        uint64_t index = (address - start_of(number)) * class->reciprocal >> SLOTS_RECIPROCAL_SHIFT;
        chunks[number].free_bits[index / 64] |= UINT64_C(1) << index % 64;
        chunks[number].free_count++;
        if (number != class->open)
            settle(class, number);
        return;
    }
    struct range slot = slots_find(address);
    if (!slot_is_kept(slot) || footprint_is_tight() || !space_holds(slot))
        slots_unmap(slot);
    else
        clear_large(slot);
    list(class, number);
}

void slots_give(struct slot_cache *cache, struct range slot)
{
    unsigned class = class_for(range_size(slot));
    if (likely(slot_is_small(slot) && cache->counts[class] < SLOTS_CACHED)) {
        cache->starts[class][cache->counts[class]++] = slot.start;
        return;
    }
    slots_lock();
    slots_give_back(slot.start);
    while (slot_is_small(slot) && cache->counts[class] > BATCH)
        slots_give_back(cache->starts[class][--cache->counts[class]]);
    slots_unlock();
}

struct range slots_small_extent(void)
{
    return (struct range){SLOTS_START, small_end};
}

struct range slots_find(uint64_t address)
{
    const struct slot_chunk *chunk = &chunks[number_of(address)];
    if (unlikely(!slots_contain(address) || !chunk->class_plus_one))
        return (struct range){0};
    unsigned class = chunk->class_plus_one - 1;
    uint64_t base = start_of(chunk->first);
    if (unlikely(class >= SLOTS_SMALL_CLASSES))
        return range_at(base, large_bytes(class));
    uint64_t bytes = classes[class].bytes;
    uint64_t start =
        base + ((address - base) * classes[class].reciprocal >> SLOTS_RECIPROCAL_SHIFT) * bytes;
    return start + bytes <= base + SLOTS_CHUNK_BYTES ? range_at(start, bytes) : (struct range){0};
}
