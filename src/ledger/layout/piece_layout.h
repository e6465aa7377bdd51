/* The blocks that Valgrind's client requests describe, in the program's private memory. Unlike
 * malloc's, these pieces may lie within each other and a byte apart. Freestanding. */
#pragma once

#include "ledger/layout/layout.h"

enum {
    PIECES_MAX = 1 << 27,
    PIECE_SIZE_BITS = 64 - LEDGER_SITE_BITS,
};

/* So that a record needs no padding. */
typedef uint64_t piece_word __attribute__((aligned(4)));

struct pool_piece {
    piece_word address;
    piece_word size_bytes : PIECE_SIZE_BITS;
    piece_word site : LEDGER_SITE_BITS; /* 0 if the ledger knows nothing of it */
    uint32_t stamp : LEDGER_STAMP_BITS;
    uint32_t is_superblock : 1; /* of a metapool: other pieces are meant to lie in it */

    /* For the process alone. */
    uint32_t pool;         /* 0 in a record that is not in use, which has no site */
    uint32_t next;         /* in its bucket, or among the free records */
    uint32_t older, newer; /* in its pool */
};

struct piece_table {
    struct pool_piece *items; /* number 0 is unused */
    uint64_t count;
};
