#include "probes/undefined/contents.h"

#include <string.h>

#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "probes/check/shadow.h"

/* No search goes on for longer, so that an absurd length costs little. */
#define LONGEST_BYTES (UINT64_C(1) << 36)

enum {
    /* More than this gets no entries in the table of origins when it is made undefined. */
    MOST_LISTED_BYTES = 256 << 10,
    NEAR_STACK_BYTES = 1 << 20,
};

static uint64_t first_bits(uint64_t count)
{
    return count ? UINT64_MAX >> (64 - count) : 0;
}

static void read_slowly(struct range bytes, uint8_t *out)
{
    for (uint64_t count; (count = range_size(bytes)); bytes.start += count, out += count) {
        const uint8_t *mirror = mirror_piece(bytes.start, &count, false);
        if (mirror)
            memcpy(out, mirror, count);
        else
            memset(out, 0, count);
    }
}

static void find_origins(struct undefined_thread *own, uint64_t address, uint64_t undefined,
                         uint64_t fresh, struct byte_origin *lanes)
{
    struct byte_origin start = {0}; /* of byte 0, if that were fresh too */
    while (undefined) {
        unsigned byte = __builtin_ctzll(undefined), lane = byte / LANE_BYTES;
        if (!(fresh >> byte & 1)) {
            lanes[lane] = origin_plus(origins_of_stored(own, address + byte), -(int)(byte % 4));
        } else {
            if (!start.word)
                start = origin_plus(origins_of_fresh(own, address + byte), -(int)byte);
            lanes[lane] = origin_plus(start, lane * LANE_BYTES);
        }
        undefined &= ~(UINT64_C(15) << lane * LANE_BYTES);
    }
}

uint64_t contents_load(struct undefined_thread *own, struct range bytes, union operand_bits *bits,
                       struct byte_origin *lanes)
{
    static const uint8_t window[32] = {[0 ... 15] = 0xff};
    unsigned count = range_size(bytes);
    const uint8_t *mirror = mirror_at_hand(bytes.start, count);
    if (unlikely(!mirror)) {
        read_slowly(bytes, bits->bytes);
        mirror = bits->bytes;
    }
    uint64_t undefined = 0, fresh = 0;
    for (unsigned at = 0; at < count; at += 16) {
        __m128i codes = _mm_loadu_si128((const void *)(mirror + at)) &
                        _mm_loadu_si128((const void *)(window + 16 - min_u64(count - at, 16)));
        __m128i is_fresh = _mm_cmpeq_epi8(codes, _mm_set1_epi8((char)MIRROR_FRESH));
        __m128i part =
            _mm_andnot_si128(_mm_cmpeq_epi8(codes, _mm_set1_epi8(MIRROR_RETURN)), codes) | is_fresh;
        _mm_storeu_si128((void *)(bits->bytes + at), part);
        fresh |= (uint64_t)_mm_movemask_epi8(is_fresh) << at;
        undefined |= (uint64_t)(uint16_t)~_mm_movemask_epi8(_mm_cmpeq_epi8(part, (__m128i){0}))
                     << at;
    }
    find_origins(own, bytes.start, undefined, fresh, lanes);
    return undefined;
}

/* Another process may set those bytes, and nothing here would hear of it. */
static bool is_shared(const struct undefined_thread *own, uint64_t address)
{
    if (likely(slots_contain(address) || address - (own->sp - RED_ZONE_BYTES) < NEAR_STACK_BYTES))
        return false;
    engine_lock();
    bool is_shared = regions_is_shared(address);
    engine_unlock();
    return is_shared;
}

static void write_codes(uint64_t address, const uint8_t *codes, unsigned count)
{
    uint8_t *mirror = mirror_at_hand(address, count);
    if (likely(mirror && count == 8)) {
        __builtin_memcpy(mirror, codes, 8);
    } else if (likely(mirror && count == 4)) {
        __builtin_memcpy(mirror, codes, 4);
    } else {
        for (uint64_t done = 0, part; (part = count - done); done += part)
            if ((mirror = mirror_piece(address + done, &part, true)))
                memcpy(mirror, codes + done, part);
    }
}

void contents_store(struct undefined_thread *own, uint64_t address, uint64_t chosen,
                    const union operand_bits *bits, const struct byte_origin *lanes)
{
    if (!chosen)
        return;
    unsigned count = 64 - __builtin_clzll(chosen);
    uint64_t undefined = undefined_bytes(bits, count) & chosen;
    if (undefined && is_shared(own, address))
        undefined = 0;
    /* Bits that look like a code lose one of their number, which can only hide an error. */
    union operand_bits codes;
    for (unsigned at = 0; at < count; at += 16) {
        __m128i part = !undefined   ? _mm_setzero_si128()
                       : count <= 8 ? _mm_cvtsi64_si128((int64_t)bits->words[0])
                                    : _mm_loadu_si128((const void *)(bits->bytes + at));
        __m128i is_code = _mm_cmpeq_epi8(part, _mm_set1_epi8((char)MIRROR_FRESH)) |
                          _mm_cmpeq_epi8(part, _mm_set1_epi8(MIRROR_RETURN));
        _mm_storeu_si128((void *)(codes.bytes + at),
                         _mm_andnot_si128(is_code & _mm_set1_epi8(3), part));
    }
    while (chosen) {
        unsigned first = __builtin_ctzll(chosen);
        uint64_t rest = chosen & (chosen + (UINT64_C(1) << first));
        write_codes(address + first, codes.bytes + first,
                    64 - __builtin_clzll(chosen ^ rest) - first);
        chosen = rest;
    }
    while (undefined) {
        unsigned byte = __builtin_ctzll(undefined), lead = (address + byte) % LANE_BYTES;
        unsigned in_lane = undefined >> byte & 15 >> lead;
        origins_store(own, address + byte - lead, in_lane << lead,
                      origin_plus(origin_of_byte(lanes, byte), -(int)lead));
        undefined &= ~((uint64_t)in_lane << byte);
    }
}

void contents_keep_forbidden(struct range bytes)
{
    while ((bytes.start = shadow_find(bytes)) < bytes.end)
        mirror_freshen(range_at(bytes.start++, 1));
}

void contents_define(struct range bytes)
{
    mirror_define(bytes);
    contents_keep_forbidden(bytes);
}

uint64_t contents_find(struct range bytes)
{
    uint64_t end = bytes.start + min_u64(range_size(bytes), LONGEST_BYTES);
    for (uint64_t at = align_down(bytes.start, 16), count; at < end; at += count) {
        count = align_up(end - at, 16);
        const uint8_t *mirror = mirror_piece(at, &count, false);
        for (uint64_t i = 0; mirror && i < count; i += 16) {
            unsigned defined = mirror_bytes_equal(mirror + i, 0);
            if (likely(defined == UINT16_MAX))
                continue;
            defined |= mirror_bytes_equal(mirror + i, MIRROR_RETURN);
            defined |= at + i < bytes.start ? first_bits(bytes.start % 16) : 0;
            if (defined != UINT16_MAX)
                return min_u64(at + i + __builtin_ctz(~defined), bytes.end);
        }
    }
    return bytes.end;
}

struct byte_origin contents_origin(struct undefined_thread *own, uint64_t address)
{
    union operand_bits bits;
    struct byte_origin origin = {0};
    contents_load(own, range_at(address, 1), &bits, &origin);
    return origin;
}

static void copy_few(struct undefined_thread *own, uint64_t to, struct range from,
                     bool may_be_forbidden)
{
    union operand_bits bits;
    struct byte_origin lanes[LANES_MAX];
    contents_load(own, from, &bits, lanes);
    for (uint64_t at = from.start;
         may_be_forbidden && (at = shadow_find((struct range){at, from.end})) < from.end; at++)
        bits.bytes[at - from.start] = 0;
    contents_store(own, to, first_bits(range_size(from)), &bits, lanes);
}

void contents_move(struct undefined_thread *own, uint64_t to, struct range from)
{
    uint64_t distance = to - from.start, first = contents_find(from);
    bool may_be_forbidden = first < from.end && shadow_find(from) < from.end;
    if (distance < range_size(from)) {
        /* It goes backwards, so as to read each byte before it is replaced. */
        for (uint64_t start, end = from.end; end > first; end = start) {
            start = end - min_u64(end - first, RULE_OPERAND_BYTES);
            copy_few(own, start + distance, (struct range){start, end}, may_be_forbidden);
        }
        mirror_define((struct range){to, first + distance});
    } else {
        for (;; first = contents_find(from)) {
            mirror_define((struct range){from.start + distance, first + distance});
            if (first == from.end)
                break;
            from.start = min_u64(from.end, first + RULE_OPERAND_BYTES);
            copy_few(own, first + distance, (struct range){first, from.start}, may_be_forbidden);
        }
    }
}

void contents_copy(struct undefined_thread *own, uint64_t to, struct range from)
{
    uint64_t bytes = min_u64(range_size(from), LONGEST_BYTES);
    contents_move(own, to, range_at(from.start, bytes));
    contents_keep_forbidden(range_at(to, bytes));
}

static void fill(struct undefined_thread *own, struct range bytes, uint64_t word,
                 struct byte_origin origin)
{
    union operand_bits bits;
    struct byte_origin lanes[LANES_MAX];
    for (size_t i = 0; i < ARRAY_COUNT(bits.words); i++)
        bits.words[i] = word;
    bytes.end = bytes.start + min_u64(range_size(bytes), LONGEST_BYTES);
    for (uint64_t at = bytes.start; at < bytes.end; at += RULE_OPERAND_BYTES) {
        if (!mirror_piece(at, &(uint64_t){1}, true))
            break; /* Nothing is mapped there, so the fill will fault. */
        for (unsigned lane = 0; lane < LANES_MAX; lane++)
            lanes[lane] = origin_plus(origin, at - bytes.start + lane * LANE_BYTES);
        contents_store(own, at, first_bits(min_u64(bytes.end - at, RULE_OPERAND_BYTES)), &bits,
                       lanes);
    }
    contents_keep_forbidden(bytes);
}

void contents_repeat(struct undefined_thread *own, struct range bytes, unsigned element_bytes,
                     uint64_t bits, struct byte_origin origin)
{
    for (unsigned filled = element_bytes; filled < 8; filled *= 2)
        bits |= bits << 8 * filled;
    if (bits)
        fill(own, bytes, bits, origin_pinned(origin));
    else
        contents_define(bytes);
}

void contents_undefine(struct undefined_thread *own, struct range bytes, struct byte_origin origin)
{
    if (range_size(bytes) <= MOST_LISTED_BYTES)
        fill(own, bytes, UINT64_MAX, origin);
    else
        contents_freshen(own, bytes);
}

void contents_freshen(struct undefined_thread *own, struct range bytes)
{
    if (!is_shared(own, bytes.start))
        mirror_freshen(bytes);
}
