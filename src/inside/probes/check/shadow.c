#include "probes/check/shadow.h"

#include <string.h>

#include "ledger/writer/private_memory.h"

/* No search goes on for longer, so that an absurd length costs little. */
#define LONGEST_SEARCH_BYTES (UINT64_C(1) << 34)

enum {
    WORTH_DISCARDING_BYTES = 16 << 10
};

bool shadow_covers_all;

static void set_bits(uint8_t *byte, unsigned mask, bool is_forbidden)
{
    *byte = is_forbidden ? *byte | mask : *byte & ~mask;
}

static void set_bytes(uint8_t *start, uint8_t *end, bool is_forbidden)
{
    if (!is_forbidden && end - start >= WORTH_DISCARDING_BYTES) {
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

uint64_t shadow_find(struct range range)
{
    if (range.start >> SHADOW_ADDRESS_BITS || (!shadow_covers_all && !slots_contain(range.start)))
        return range.end;
    uint64_t end = range.start + min_u64(range.end - range.start, LONGEST_SEARCH_BYTES);
    end = min_u64(end, UINT64_C(1) << SHADOW_ADDRESS_BITS);
    for (uint64_t at = range.start; at < end; at = align_down(at, 8) + 64) {
        uint64_t bits = *(const shadow_word *)shadow_of(at) >> at % 8;
        if (bits)
            return at + __builtin_ctzll(bits) < end ? at + __builtin_ctzll(bits) : range.end;
    }
    return range.end;
}
