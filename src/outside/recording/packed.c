#include "recording/packed.h"

#include <string.h>

#include "base/cursor.h"

enum {
    GROUP_NUMBERS = 256,
    GROUP_HEADER_BYTES = 9,
    /* A number of more bits might not lie within eight bytes. */
    MOST_SHIFTED_BITS = 56
};

static inline uint64_t load_word(const void *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline uint64_t number_at(struct numbers numbers, size_t index)
{
    return numbers.width_bytes == 8 ? ((const uint64_t *)numbers.items)[index]
                                    : ((const uint32_t *)numbers.items)[index];
}

static void make_codes(struct numbers numbers, size_t first, size_t count, uint64_t *codes)
{
    for (size_t i = 0; i < count; i++)
        codes[i] = number_at(numbers, first + i);
    if (numbers.packing == PACKING_ASCENDING) {
        for (size_t i = count - 1; i > 0; i--)
            codes[i] -= codes[i - 1];
        codes[0] -= first ? number_at(numbers, first - 1) : 0;
    } else if (numbers.packing == PACKING_INDEX) {
        for (size_t i = 0; i < count; i++)
            codes[i] = (uint32_t)(codes[i] + 1);
    } else if (numbers.packing == PACKING_EDGE) {
        for (size_t i = 0; i < count; i++)
            codes[i] = (uint32_t)(codes[i] << 1 | codes[i] >> 31);
    }
}

static void put_group(struct buffer *payload, const uint64_t *codes, size_t count)
{
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t i = 0; i < count; i++) {
        least = min_u64(least, codes[i]);
        most = max_u64(most, codes[i]);
    }
    uint8_t bits = most == least ? 0 : 64 - __builtin_clzll(most - least);
    bits = bits > MOST_SHIFTED_BITS ? 64 : bits;
    buffer_reserve(payload, GROUP_HEADER_BYTES + (count + 1) * sizeof *codes);
    buffer_append(payload, &least, sizeof least);
    buffer_append(payload, &bits, sizeof bits);
    char *next = payload->items + payload->count;
    uint64_t word = 0;
    for (size_t i = 0, used = 0; bits && i < count; i++) {
        word |= (codes[i] - least) << used;
        memcpy(next, &word, sizeof word);
        used += bits;
        next += used / 8;
        word = bits == 64 ? 0 : word >> (used & ~7);
        used %= 8;
    }
    payload->count += (count * bits + 7) / 8;
}

void packed_encode(struct numbers numbers, struct buffer *payload)
{
    payload->count = 0;
    uint64_t codes[GROUP_NUMBERS];
    for (size_t first = 0; first < numbers.count; first += GROUP_NUMBERS) {
        size_t count = min_u64(GROUP_NUMBERS, numbers.count - first);
        make_codes(numbers, first, count, codes);
        put_group(payload, codes, count);
    }
}

struct decoder {
    struct cursor in;
    uint64_t previous, highest;
};

/* Inlined with a constant @packing and @width_bytes, which keeps those choices out of the loop. */
__attribute__((always_inline)) static inline bool
get_group(struct decoder *decoder, void *items, size_t count, unsigned packing, size_t width_bytes)
{
    uint64_t least = cursor_fixed(&decoder->in, 8), bits = cursor_fixed(&decoder->in, 1);
    const uint8_t *bytes = cursor_bytes(&decoder->in, (count * bits + 7) / 8);
    if (!bytes || (bits > MOST_SHIFTED_BITS && bits != 64))
        return false;
    if (packing == PACKING_PLAIN && !least && !bits)
        return true; /* untouched pages cost nothing */
    uint64_t mask = bits == 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
    uint64_t previous = decoder->previous, highest = decoder->highest;
    for (size_t i = 0, at = 0; i < count; i++, at += bits) {
        uint64_t code = least + (load_word(bytes + at / 8) >> at % 8 & mask);
        if (packing == PACKING_ASCENDING)
            code = __builtin_add_overflow(previous, code, &previous) ? UINT64_MAX : previous;
        highest = max_u64(highest, code);
        if (width_bytes == 8)
            ((uint64_t *)items)[i] = code;
        else if (packing == PACKING_EDGE)
            ((uint32_t *)items)[i] = (uint32_t)code >> 1 | (uint32_t)code << 31;
        else
            ((uint32_t *)items)[i] = code - (packing == PACKING_INDEX);
    }
    decoder->previous = previous;
    decoder->highest = highest;
    return true;
}

static bool get_any_group(struct decoder *decoder, struct numbers group)
{
    bool is_wide = group.width_bytes == 8;
    switch (group.packing) {
    case PACKING_ASCENDING:
        return is_wide ? get_group(decoder, group.items, group.count, PACKING_ASCENDING, 8)
                       : get_group(decoder, group.items, group.count, PACKING_ASCENDING, 4);
    case PACKING_INDEX:
        return get_group(decoder, group.items, group.count, PACKING_INDEX, 4);
    case PACKING_EDGE:
        return get_group(decoder, group.items, group.count, PACKING_EDGE, 4);
    default:
        return is_wide ? get_group(decoder, group.items, group.count, PACKING_PLAIN, 8)
                       : get_group(decoder, group.items, group.count, PACKING_PLAIN, 4);
    }
}

bool packed_decode(struct buffer *payload, struct numbers numbers, uint64_t limit)
{
    buffer_reserve(payload, sizeof(uint64_t)); /* the last load reaches past the end */
    memset(payload->items + payload->count, 0, sizeof(uint64_t));
    struct decoder decoder = {.in = cursor_over(payload->items, payload->count)};
    for (size_t first = 0; first < numbers.count; first += GROUP_NUMBERS) {
        struct numbers group = numbers;
        group.items = (char *)numbers.items + first * numbers.width_bytes;
        group.count = min_u64(GROUP_NUMBERS, numbers.count - first);
        if (!get_any_group(&decoder, group))
            return false;
    }
    if (cursor_remaining(&decoder.in))
        return false;
    if (numbers.packing == PACKING_INDEX)
        return decoder.highest <= limit;
    return decoder.highest >> (numbers.packing == PACKING_EDGE) < limit;
}
