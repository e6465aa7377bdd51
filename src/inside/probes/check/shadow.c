#include "probes/check/shadow.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"
#include "process/process.h"

/* No search goes on for longer, so that an absurd length costs little. */
#define LONGEST_SEARCH_BYTES (UINT64_C(1) << 34)

enum {
    WORTH_DISCARDING_BYTES = 16 << 10,
    WORTH_KEEPING_BYTES = 256 << 10,
    /* The shadow is opened for so many addresses at a time, */
    GRAIN_BYTES = 2 << 20,
    /* or for as many as a huge page of it stands for. */
    HUGE_GRAIN_BYTES = 8 * (2 << 20),
};

bool shadow_covers_all;

static _Atomic uint8_t *open_grains; /* a bit for each */

static struct range shadow_range(uint64_t start, uint64_t end)
{
    return (struct range){(uintptr_t)shadow_of(start), (uintptr_t)shadow_of(end)};
}

struct range shadow_init(void)
{
    uint64_t end = UINT64_C(1) << SHADOW_ADDRESS_BITS;
    open_grains = engine_allocate(end / GRAIN_BYTES / 8);
    space_plan.zeros = shadow_range(0, end + GRAIN_BYTES);
    space_plan.near_zeros = shadow_range(SLOTS_START, SLOTS_START + SLOTS_BYTES + GRAIN_BYTES);
    return space_plan.near_zeros;
}

static bool is_open(uint64_t address)
{
    uint64_t grain = address / GRAIN_BYTES;
    return atomic_load_explicit(&open_grains[grain / 8], memory_order_acquire) >> grain % 8 & 1;
}

static long open_grain(uint64_t address)
{
    bool is_huge = range_contains(SLOTS_DENSE, address) && address % HUGE_GRAIN_BYTES == 0 &&
                   !footprint_is_tight();
    uint64_t end = address + (is_huge ? HUGE_GRAIN_BYTES : GRAIN_BYTES);
    long result = space_map(shadow_range(address, end), MAP_NORESERVE);
    if (result == -EEXIST && is_huge) {
        end = address + GRAIN_BYTES;
        result = space_map(shadow_range(address, end), MAP_NORESERVE);
    }
    if (result < 0)
        return result;
    RAW_SYSCALL(madvise, (long)shadow_of(address), (end - address) / 8, MADV_DONTDUMP);
    RAW_SYSCALL(madvise, (long)shadow_of(address), (end - address) / 8,
                is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    for (uint64_t grain = address / GRAIN_BYTES; grain < end / GRAIN_BYTES; grain++)
        open_grains[grain / 8] |= 1U << grain % 8;
    return 0;
}

long shadow_open(struct range range)
{
    long result = 0;
    for (uint64_t at = align_down(range.start, GRAIN_BYTES); at < range.end && !result;
         at += GRAIN_BYTES)
        result = is_open(at) ? 0 : open_grain(at);
    return result;
}

static void set_bits(uint8_t *byte, unsigned mask, bool is_forbidden)
{
    *byte = is_forbidden ? *byte | mask : *byte & ~mask;
}

static void set_bytes(uint8_t *start, uint8_t *end, bool is_forbidden)
{
    /* The shadow of a block that was freed here is resident, and will be needed again. */
    if (!is_forbidden && end - start >= WORTH_DISCARDING_BYTES &&
        (end - start > WORTH_KEEPING_BYTES || !start[(end - start) / 2])) {
        uint8_t *first = (uint8_t *)align_up((uintptr_t)start, PAGE_BYTES);
        uint8_t *last = (uint8_t *)align_down((uintptr_t)end, PAGE_BYTES);
        private_discard(first, last - first);
        memset(last, 0, end - last);
        end = first;
    }
    memset(start, is_forbidden ? 0xff : 0, end - start);
}

void shadow_set(struct range range, bool is_forbidden)
{
    if (range.start >= range.end || range.end >> SHADOW_ADDRESS_BITS)
        return;
    uint8_t *first = shadow_of(range.start), *last = shadow_of(range.end);
    unsigned head = 0xffU << range.start % 8, tail = (1U << range.end % 8) - 1;
    if (first == last) {
        set_bits(first, head & tail, is_forbidden);
        return;
    }
    if (range.start % 8)
        set_bits(first++, head, is_forbidden);
    set_bytes(first, last, is_forbidden);
    if (tail)
        set_bits(last, tail, is_forbidden);
}

static bool open_for_marking(struct range range)
{
    slots_lock();
    long result = shadow_open(range);
    slots_unlock();
    if (result < 0)
        process_note_unchecked("some memory that the program must not touch",
                               result == -EEXIST
                                   ? "the program has mapped the addresses of its shadow"
                                   : "there is no room for its shadow");
    return result == 0;
}

void shadow_mark(struct range range, bool is_forbidden)
{
    while (range.start < range.end && !(range.end >> SHADOW_ADDRESS_BITS)) {
        struct range part = {range.start,
                             min_u64(range.end, align_up(range.start + 1, GRAIN_BYTES))};
        if (is_open(part.start) || (is_forbidden && open_for_marking(part)))
            shadow_set(part, is_forbidden);
        range.start = part.end;
    }
}

bool shadow_forbids_all(struct range pages)
{
    const shadow_word *word = (const shadow_word *)shadow_of(pages.start);
    if (!is_open(pages.start))
        return false;
    while (word < (const shadow_word *)shadow_of(pages.end) && *word == UINT64_MAX)
        word++;
    return word == (const shadow_word *)shadow_of(pages.end);
}

/* Each word that it reads is aligned, and so lies within one grain. */
uint64_t shadow_find(struct range range)
{
    if (range.start >> SHADOW_ADDRESS_BITS || (!shadow_covers_all && !slots_contain(range.start)))
        return range.end;
    uint64_t end = range.start + min_u64(range_size(range), LONGEST_SEARCH_BYTES);
    end = min_u64(end, UINT64_C(1) << SHADOW_ADDRESS_BITS);
    for (uint64_t at = range.start; at < end;) {
        uint64_t grain_end = min_u64(end, align_up(at + 1, GRAIN_BYTES));
        for (at = is_open(at) ? at : grain_end; at < grain_end; at = align_down(at, 64) + 64) {
            uint64_t bits = *(const shadow_word *)shadow_of(align_down(at, 64)) >> at % 64;
            if (bits)
                return at + __builtin_ctzll(bits) < end ? at + __builtin_ctzll(bits) : range.end;
        }
    }
    return range.end;
}
