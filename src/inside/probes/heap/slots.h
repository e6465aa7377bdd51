/* The heap that `check` and `usage` give the program: slots of a few sizes, in one range of
 * addresses. Nothing about a slot is kept in the heap itself, so no stray write can damage it. */
#pragma once

#include "base/macros.h"

/** Neither a program nor any of the kernel's layouts picks this. It is mapped as it grows. */
#define SLOTS_START UINT64_C(0x52d3a4000000)
#define SLOTS_BYTES (UINT64_C(1) << 41)
/** Where small slots lie once there are many of them, so that huge pages pay. */
#define SLOTS_DENSE ((struct range){SLOTS_START + (64 << 20), SLOTS_START + SLOTS_BYTES / 2})

enum {
    /* A chunk holds small slots of one size, or belongs to one large slot. */
    SLOTS_CHUNK_SHIFT = 18,
    SLOTS_CHUNK_BYTES = 1 << SLOTS_CHUNK_SHIFT,
    SLOTS_CHUNK_COUNT = SLOTS_BYTES >> SLOTS_CHUNK_SHIFT,
    SLOTS_SMALL_BYTES_MAX = 64 << 10,
    SLOTS_SMALL_CLASSES = 80,
    /* A larger slot is mapped only while it is in use. */
    SLOTS_KEPT_BYTES_MAX = 32 << 20,
    SLOTS_HEAD_BYTES = 64 << 10, /* of a slot, which slots_move_tail leaves in place */
    SLOTS_CACHED = 64,
    SLOTS_RECIPROCAL_SHIFT = 34,
};

/** The free small slots that one thread has at hand. A zeroed one is empty. */
struct slot_cache {
    uint64_t upcoming;       /* a slot that will soon be taken, of the size that was taken last */
    uint64_t replaced_bytes; /* of the block that realloc is moving: it need not fit twice */
    uint32_t counts[SLOTS_SMALL_CLASSES];
    uint64_t starts[SLOTS_SMALL_CLASSES][SLOTS_CACHED];
};

struct slots_client {
    /** Under the lock: these chunks come into use, at first for slots of @slot_bytes. */
    void (*on_new_chunks)(struct range chunks, uint64_t slot_bytes);
    bool lets_chunks_change_size; /* once all their slots are free */
    /** Under the lock, unless NULL: @memory is about to be mapped for small slots. Returns what
     *  space_map does. */
    long (*prepare)(struct range memory);
};

void slots_init(struct slots_client client);

/** It does not nest, and is taken after the engine's. It must be held over a fork. */
void slots_lock(void);
void slots_unlock(void);

static inline bool slots_contain(uint64_t address)
{
    return address - SLOTS_START < SLOTS_BYTES;
}

static inline bool slot_is_small(struct range slot)
{
    return range_size(slot) <= SLOTS_SMALL_BYTES_MAX;
}

static inline bool slot_is_kept(struct range slot)
{
    return range_size(slot) <= SLOTS_KEPT_BYTES_MAX;
}

/** A slot of at least @bytes, aligned to 16; empty if there is no memory. A large one holds zeros.
 */
struct range slots_take(struct slot_cache *cache, uint64_t bytes);
void slots_give(struct slot_cache *cache, struct range slot);

/** Under the lock: frees the slot that holds @address for any thread to take. */
void slots_give_back(uint64_t address);

/** Takes the memory from a slot that is not kept, before it is given back. Touching it then faults.
 */
void slots_unmap(struct range slot);

/** Between two large slots: moves the pages after the head, and leaves none there in @from, so that
 *  touching them faults. With false, both slots are as they were. */
bool slots_move_tail(struct range from, struct range to);

/** All small slots lie within this. */
struct range slots_small_extent(void);

/** The slot, in use or not, that holds @address. Empty if there is none. */
struct range slots_find(uint64_t address);

/** (offset * result) >> SLOTS_RECIPROCAL_SHIFT is the number of the small slot at an offset in its
 * chunk. */
static inline uint64_t slots_reciprocal(uint64_t slot_bytes)
{
    return (UINT64_C(1) << SLOTS_RECIPROCAL_SHIFT) / slot_bytes + 1;
}
