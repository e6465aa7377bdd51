/* For `check`: the live blocks of the program's own allocators, by address and by pool. All of this
 * needs the engine's lock, and a change needs heap_enter too. Records never move. */
#pragma once

#include "ledger/layout/block_layout.h"
#include "ledger/layout/piece_layout.h"

extern struct piece_table pieces;

/** Stores a copy of @piece, and puts it first in the list that starts at *@newest. */
struct pool_piece *pieces_add(struct pool_piece piece, uint32_t *newest);

/** *@newest starts the list that the piece is in. */
void pieces_remove(struct pool_piece *piece, uint32_t *newest);

void pieces_move(struct pool_piece *piece, struct range bytes);

/** The innermost piece of @pool that starts at @address, or NULL. */
struct pool_piece *pieces_find(uint32_t pool, uint64_t address);

enum {
    PIECES_SMALL_BYTES = 128
};

/** The innermost piece of at most PIECES_SMALL_BYTES that holds @address. Its site is 0 if there is
 *  none. This takes the lock itself. */
struct live_block pieces_find_small(uint64_t address);

/** Visits the pieces of @pool that lie wholly within @bytes. @visit may remove the one it is given.
 */
void pieces_each_within(uint32_t pool, struct range bytes,
                        void (*visit)(void *context, struct pool_piece *piece), void *context);

static inline struct range piece_bytes(const struct pool_piece *piece)
{
    return range_at(piece->address, piece->size_bytes);
}
