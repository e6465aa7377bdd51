/* Where undefined bytes came from.
 *
 * Memory that was never written has its own block or frame as origin, and that is worked out only
 * when it is read. A table has the origins of undefined bytes that were copied from elsewhere. */
#pragma once

#include "ledger/layout/kinds.h"
#include "probes/undefined/state.h"

/* The low half of a word is an offset, and above it lies a site or the number of an instruction.
 * But an origin that is not resolved is an address in the heap, whose block must still be live. */
enum {
    ORIGIN_UNRESOLVED = ORIGIN_KIND_COUNT,
    ORIGIN_PINNED_BIT = 60, /* It stands for every byte of its lane alike. */
    ORIGIN_KIND_SHIFT = 61,
};

/** That of the byte which lies @distance further on. */
static inline struct byte_origin origin_plus(struct byte_origin origin, int64_t distance)
{
    bool stays = origin.word >> ORIGIN_PINNED_BIT & 1 || !origin.word;
    return (struct byte_origin){origin.word + (stays ? 0 : distance)};
}

static inline struct byte_origin origin_pinned(struct byte_origin origin)
{
    return (struct byte_origin){origin.word | UINT64_C(1) << ORIGIN_PINNED_BIT};
}

static inline struct byte_origin origin_of_byte(const struct byte_origin *lanes, unsigned byte)
{
    return origin_plus(lanes[byte / LANE_BYTES], byte % LANE_BYTES);
}

/** For the first byte of what a call at @site has made undefined. */
struct byte_origin origin_of_site(enum origin_kind kind, uint32_t site);

/** Of a byte that is MIRROR_FRESH, and of any other that is undefined. */
struct byte_origin origins_of_fresh(struct undefined_thread *own, uint64_t address);
struct byte_origin origins_of_stored(struct undefined_thread *own, uint64_t address);

/** Gives an origin to some bytes of the aligned lane at @address: those whose bits are in @bytes.
 */
void origins_store(struct undefined_thread *own, uint64_t address, unsigned bytes,
                   struct byte_origin origin);

/** Takes back the room that the table has for a large block that is freed. */
void origins_forget(struct range bytes);

struct byte_origin origins_resolve(struct undefined_thread *own, struct byte_origin origin);

/** Before a block is released: resolves the origins that the thread's registers have. */
void origins_resolve_registers(struct undefined_thread *own);

struct mistake;
void origins_describe(struct undefined_thread *own, struct byte_origin origin, struct mistake *out);
