/* Millions of numbers as the payload of a chunk, at about a nanosecond each: every group of them
 * is stored as its least value and the bits that the others need above it. */
#pragma once

#include "base/buffer.h"

enum packing {
    PACKING_PLAIN,
    PACKING_ASCENDING, /* the difference from the number before */
    PACKING_INDEX,     /* 32 bits, and often NO_INDEX */
    PACKING_EDGE       /* 32 bits, of which the highest is seldom set */
};

/** No payload holds more numbers than this many for each of its bytes. */
#define PACKED_MOST_PER_BYTE 32

struct numbers {
    void *items;
    size_t count;
    uint8_t width_bytes; /* 4 or 8 */
    uint8_t packing;
};

/** Replaces the contents of @payload. */
void packed_encode(struct numbers numbers, struct buffer *payload);

/** Fills @numbers, which are zeros. False if the payload is malformed, or if a number is not below
 * @limit; that leaves NO_INDEX and an edge's highest bit aside. */
bool packed_decode(struct buffer *payload, struct numbers numbers, uint64_t limit);
