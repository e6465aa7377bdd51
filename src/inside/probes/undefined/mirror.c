#include "probes/undefined/mirror.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

#define ADDRESSES_END ((UINT64_C(1) << MIRROR_ADDRESS_BITS) - PAGE_BYTES)

enum {
    HEAP_GRAINS = SLOTS_BYTES / MIRROR_GRAIN_BYTES,
    ZERO_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

enum grain_state {
    GRAIN_ABSENT,
    GRAIN_MAPPED,
    GRAIN_PENDING, /* all of it is MIRROR_FRESH, and is mapped when it is touched */
};

/** A stretch of the mirror whose grains are in one state. */
struct mirror_run {
    struct range mirrored;
    enum grain_state state;
};

bool mirror_is_on;
const char *_Atomic mirror_trouble;
struct mirror_grains *mirror_grains;

static uint8_t pending[HEAP_GRAINS / 8];
static struct range first_stack;
static _Atomic uint32_t lock_word;

void mirror_lock(void)
{
    engine_take_word(&lock_word);
}

void mirror_unlock(void)
{
    engine_release_word(&lock_word);
}

/* HEAP_GRAINS or more for a grain that is not the heap's. */
static uint64_t number_in_heap(uint64_t mirrored)
{
    return (mirrored - (SLOTS_START ^ UINT64_C(1) << MIRROR_BIT)) / MIRROR_GRAIN_BYTES;
}

static enum grain_state state_of(uint64_t mirrored)
{
    if (mirror_grain_is_mapped(mirrored))
        return GRAIN_MAPPED;
    uint64_t number = number_in_heap(mirrored);
    return number < HEAP_GRAINS && pending[number / 8] >> number % 8 & 1 ? GRAIN_PENDING
                                                                         : GRAIN_ABSENT;
}

static void set_bit(uint8_t *bits, uint64_t number, bool is_set)
{
    uint8_t others = bits[number / 8] & ~(1U << number % 8);
    __atomic_store_n(&bits[number / 8], others | is_set << number % 8, __ATOMIC_RELEASE);
}

static void set_state(struct range grains, enum grain_state state)
{
    for (uint64_t grain = grains.start; grain < grains.end; grain += MIRROR_GRAIN_BYTES) {
        set_bit(mirror_grains->mapped, grain / MIRROR_GRAIN_BYTES, state == GRAIN_MAPPED);
        if (number_in_heap(grain) < HEAP_GRAINS)
            set_bit(pending, number_in_heap(grain), state == GRAIN_PENDING);
    }
}

/* Takes the first run off @bytes. False if none is left. */
static bool next_run(struct range *bytes, struct mirror_run *out)
{
    if (bytes->start >= min_u64(bytes->end, ADDRESSES_END))
        return false;
    uint64_t start = mirror_address(bytes->start), end = align_up(start + 1, MIRROR_GRAIN_BYTES);
    uint64_t last_end =
        min_u64(start + min_u64(range_size(*bytes), ADDRESSES_END - bytes->start),
                align_up(start + 1, UINT64_C(1) << MIRROR_BIT)); /* where the mirror jumps */
    out->state = state_of(start);
    while (end < last_end && state_of(end) == out->state)
        end += MIRROR_GRAIN_BYTES;
    out->mirrored = (struct range){start, min_u64(end, last_end)};
    bytes->start += range_size(out->mirrored);
    return true;
}

static struct range grains_around(struct range mirrored)
{
    return (struct range){align_down(mirrored.start, MIRROR_GRAIN_BYTES),
                          align_up(mirrored.end, MIRROR_GRAIN_BYTES)};
}

static bool note_failure(long result)
{
    if (result < 0 && !mirror_trouble)
        mirror_trouble = result == -EEXIST ? "the program has mapped the addresses of their shadow"
                                           : "there is no room for their shadow";
    return result < 0;
}

/* The functions from here to open_grain need the lock. */

static long map_zeros(struct range grains)
{
    long result = space_map(grains, MAP_NORESERVE);
    if (result < 0)
        return result;
    /* The mirror of small slots is filled a chunk at a time, so none of a huge page goes unused. */
    bool is_dense = number_in_heap(grains.start) < HEAP_GRAINS / 2;
    RAW_SYSCALL(madvise, grains.start, range_size(grains), MADV_DONTDUMP);
    RAW_SYSCALL(madvise, grains.start, range_size(grains),
                is_dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    set_state(grains, GRAIN_MAPPED);
    return 0;
}

/* It is filled elsewhere, or that would undo what another thread stores there meanwhile. */
static long map_fresh(struct range grain)
{
    long room = footprint_map(0, 2 * MIRROR_GRAIN_BYTES, PROT_READ | PROT_WRITE, ZERO_FLAGS, -1, 0);
    if (room < 0)
        return room;
    long place = (long)align_up(room + 1, MIRROR_GRAIN_BYTES); /* for a huge page */
    footprint_unmap((struct range){room, place}, true);
    footprint_unmap((struct range){place + MIRROR_GRAIN_BYTES, room + 2 * MIRROR_GRAIN_BYTES},
                    true);
    RAW_SYSCALL(madvise, place, MIRROR_GRAIN_BYTES, MADV_DONTDUMP);
    RAW_SYSCALL(madvise, place, MIRROR_GRAIN_BYTES, MADV_HUGEPAGE);
    memset((void *)place, MIRROR_FRESH, MIRROR_GRAIN_BYTES);
    long result =
        footprint_call(SYS_mremap, (const long[6]){place, MIRROR_GRAIN_BYTES, MIRROR_GRAIN_BYTES,
                                                   MREMAP_MAYMOVE | MREMAP_FIXED, grain.start});
    if (result < 0) {
        footprint_unmap(range_at(place, MIRROR_GRAIN_BYTES), true);
        return result;
    }
    space_claim(grain, true);
    set_state(grain, GRAIN_MAPPED);
    return 0;
}

static void unmap(struct range grains, enum grain_state state)
{
    set_state(grains, state);
    space_unmap(grains);
}

static bool open_grain(uint64_t mirrored)
{
    struct range grain = grains_around(range_at(mirrored, 1));
    mirror_lock();
    enum grain_state state = state_of(mirrored);
    long result = state == GRAIN_MAPPED    ? 0
                  : mirror_trouble         ? -ENOMEM
                  : state == GRAIN_PENDING ? map_fresh(grain)
                                           : map_zeros(grain);
    mirror_unlock();
    return !note_failure(result);
}

/* A wild pointer gets no mirror, so that a pointer to there does not cease to fault. */
static bool repair(uint64_t mirrored)
{
    uint64_t address = mirror_original(mirrored);
    if (!mirror_is_on || mirrored >= ADDRESSES_END || address >= ADDRESSES_END)
        return false;
    /* What is mapped 8 TB above a low address is a mirror, or zeros that stand in for one. */
    bool is_wanted = state_of(mirrored) != GRAIN_ABSENT || range_contains(first_stack, address) ||
                     (mirrored >> MIRROR_BIT && !mirror_grain_is_mapped(address) &&
                      RAW_SYSCALL(msync, align_down(address, PAGE_BYTES), 1, MS_ASYNC) == 0);
    return is_wanted && open_grain(mirrored);
}

bool mirror_init(void)
{
    mirror_grains = private_allocate_near(sizeof *mirror_grains, PAGE_BYTES);
    space_plan.grow = repair;
    return mirror_is_on = mirror_grains;
}

void mirror_expect_stack(struct range stack)
{
    first_stack = stack;
}

/* Says what mapping @grains would, and maps nothing. */
static long try_place(struct range grains)
{
    space_lock();
    space_make_way(grains);
    long result = RAW_SYSCALL(mmap, grains.start, range_size(grains), PROT_NONE,
                              ZERO_FLAGS | MAP_FIXED_NOREPLACE, -1, 0);
    if (result >= 0)
        RAW_SYSCALL(munmap, result, range_size(grains));
    space_unlock();
    return result;
}

/* But for the skew, the mirror's mirror is the original. So this also finds pages that lie where
 * the mirror of others is yet to be mapped. */
void mirror_cover(struct range pages)
{
    pages.start -= min_u64(pages.start, PAGE_BYTES);
    bool is_sparing = footprint_is_tight() || footprint_has_own_limit();
    mirror_lock();
    for (struct mirror_run run; next_run(&pages, &run);) {
        struct range grains = grains_around(run.mirrored);
        if (run.state == GRAIN_ABSENT &&
            (is_sparing ? try_place(grains) : map_zeros(grains)) == -EEXIST)
            note_failure(-EEXIST);
    }
    mirror_unlock();
}

uint8_t *mirror_piece(uint64_t address, uint64_t *bytes, bool opens)
{
    if (address >= ADDRESSES_END)
        return NULL;
    uint64_t mirrored = mirror_address(address);
    *bytes = min_u64(*bytes, MIRROR_GRAIN_BYTES - mirrored % MIRROR_GRAIN_BYTES);
    enum grain_state state = state_of(mirrored);
    bool is_there = likely(state == GRAIN_MAPPED) ||
                    (state == GRAIN_PENDING ? open_grain(mirrored) : opens && repair(mirrored));
    return is_there ? (uint8_t *)mirrored : NULL;
}

/* A page that holds only zeros is left alone, and so takes no memory. */
static void clear_gently(struct range mirrored)
{
    for (uint8_t *byte = (uint8_t *)mirrored.start; byte < (uint8_t *)mirrored.end;) {
        uint64_t count = min_u64(16, (uint8_t *)mirrored.end - byte);
        if (count < 16 || mirror_bytes_equal(byte, 0) != UINT16_MAX)
            mirror_set_few(byte, count, 0);
        byte += count;
    }
}

static void discard(struct range mirrored)
{
    uint64_t start = min_u64(align_up(mirrored.start, PAGE_BYTES), mirrored.end);
    uint64_t end = max_u64(align_down(mirrored.end, PAGE_BYTES), start);
    clear_gently((struct range){mirrored.start, start});
    private_discard((void *)start, end - start);
    clear_gently((struct range){end, mirrored.end});
}

/* What of @mirrored is whole grains. If there are none, it is empty and at the end. */
static struct range grains_within(struct range mirrored)
{
    struct range grains = {align_up(mirrored.start, MIRROR_GRAIN_BYTES),
                           align_down(mirrored.end, MIRROR_GRAIN_BYTES)};
    return grains.start < grains.end ? grains : (struct range){mirrored.end, mirrored.end};
}

static void set_opening(struct range mirrored, uint8_t code)
{
    for (uint64_t end; mirrored.start < mirrored.end; mirrored.start = end) {
        end = min_u64(mirrored.end, align_up(mirrored.start + 1, MIRROR_GRAIN_BYTES));
        if (mirror_grain_is_mapped(mirrored.start) || open_grain(mirrored.start))
            memset((void *)mirrored.start, code, end - mirrored.start);
    }
}

/* Whole grains get their @state without being mapped. */
static void set_sparsely(struct mirror_run run, uint8_t code, enum grain_state state)
{
    struct range grains = grains_within(run.mirrored);
    set_opening((struct range){run.mirrored.start, grains.start}, code);
    set_opening((struct range){grains.end, run.mirrored.end}, code);
    if (grains.start == grains.end)
        return;
    mirror_lock();
    unmap(grains, state);
    mirror_unlock();
}

static void clear(struct range bytes, uint64_t least_discarded_bytes)
{
    for (struct mirror_run run; next_run(&bytes, &run);) {
        if (run.state == GRAIN_PENDING)
            set_sparsely(run, 0, GRAIN_ABSENT);
        else if (run.state == GRAIN_MAPPED && range_size(run.mirrored) >= least_discarded_bytes)
            discard(run.mirrored);
        else if (run.state == GRAIN_MAPPED && number_in_heap(run.mirrored.start) >= HEAP_GRAINS)
            clear_gently(run.mirrored);
        else if (run.state == GRAIN_MAPPED)
            memset((void *)run.mirrored.start, 0, range_size(run.mirrored));
    }
}

void mirror_define(struct range bytes)
{
    if (!mirror_define_at_a_glance(bytes.start, range_size(bytes)))
        clear(bytes, MIRROR_GRAIN_BYTES);
}

void mirror_forget(struct range bytes)
{
    clear(bytes, 0);
}

void mirror_freshen(struct range bytes)
{
    if (mirror_set_at_a_glance(bytes.start, range_size(bytes), MIRROR_FRESH))
        return;
    bool is_in_heap = slots_contain(bytes.start) && slots_contain(bytes.end + MIRROR_SKEW);
    for (struct mirror_run run; next_run(&bytes, &run);) {
        if (!is_in_heap)
            set_opening(run.mirrored, MIRROR_FRESH);
        else if (run.state != GRAIN_PENDING)
            set_sparsely(run, MIRROR_FRESH, GRAIN_PENDING);
    }
}

bool mirror_is_fresh(struct range bytes)
{
    for (struct mirror_run run; next_run(&bytes, &run);) {
        if (run.state == GRAIN_ABSENT)
            return false;
        for (uint64_t at = run.mirrored.start; run.state == GRAIN_MAPPED && at < run.mirrored.end;
             at += 16)
            if (mirror_bytes_equal((const uint8_t *)at, MIRROR_FRESH) != UINT16_MAX)
                return false;
    }
    return true;
}

bool mirror_lies_in(struct range addresses)
{
    for (uint64_t grain = align_down(addresses.start, MIRROR_GRAIN_BYTES);
         grain < min_u64(addresses.end, ADDRESSES_END); grain += MIRROR_GRAIN_BYTES)
        if (state_of(grain) != GRAIN_ABSENT)
            return true;
    return false;
}

void mirror_destroy(void)
{
    const uint64_t *words = (const uint64_t *)mirror_grains->mapped;
    mirror_lock();
    for (uint64_t grain = 0; grain < 8 * sizeof mirror_grains->mapped; grain++) {
        if (!words[grain / 64]) {
            grain |= 63;
            continue;
        }
        struct range grains = range_at(grain * MIRROR_GRAIN_BYTES, 0);
        for (; grains.end < ADDRESSES_END && mirror_grain_is_mapped(grains.end); grain++)
            grains.end += MIRROR_GRAIN_BYTES;
        if (grains.start < grains.end)
            unmap(grains, GRAIN_ABSENT);
    }
    mirror_unlock();
}
