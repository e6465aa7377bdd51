/* The checked reader of little-endian bytes. Freestanding.
 *
 * A read past the end gives zero and sets `failed`, which stays set, so a parser may read a
 * whole record and test once. It must test before it trusts a count or an index. */
#pragma once

#include "base/macros.h"

struct cursor {
    const uint8_t *start, *next, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t count)
{
    const uint8_t *start = bytes;
    return (struct cursor){start, start, count ? start + count : start, false};
}

static inline size_t cursor_offset(const struct cursor *in)
{
    return in->next - in->start;
}

static inline size_t cursor_remaining(const struct cursor *in)
{
    return in->end - in->next;
}

/** Steps over @count bytes and returns where they are, or NULL. */
static inline const void *cursor_bytes(struct cursor *in, uint64_t count)
{
    if (unlikely(in->failed || count > cursor_remaining(in))) {
        in->failed = true;
        return NULL;
    }
    const uint8_t *bytes = in->next;
    if (count)
        in->next += count;
    return bytes;
}

/** An unsigned integer of @width bytes, at most 8. */
static inline uint64_t cursor_fixed(struct cursor *in, size_t width)
{
    uint64_t value = 0;
    const void *bytes = cursor_bytes(in, width);
    if (bytes)
        __builtin_memcpy(&value, bytes, width);
    return value;
}

/** Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_fixed(in, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return in->failed ? 0 : value;
    }
    in->failed = true;
    return 0;
}

/** Signed LEB128. */
static inline int64_t cursor_signed_varint(struct cursor *in)
{
    size_t before = cursor_offset(in);
    uint64_t value = cursor_varint(in);
    size_t bits = 7 * (cursor_offset(in) - before);
    if (bits > 0 && bits < 64 && (value >> (bits - 1)))
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}

/** Text that ends in a NUL, or NULL. */
static inline const char *cursor_string(struct cursor *in)
{
    size_t length = 0;
    while (length < cursor_remaining(in) && in->next[length])
        length++;
    return cursor_bytes(in, length + 1);
}
