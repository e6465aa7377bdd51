/* What the code after a call does with the block that the call returns.
 *
 * This follows the block's address through the machine code, in registers and in slots of the
 * frame. It notes the type of each variable, field, parameter and result that gets it. */
#pragma once

#include "types/origins/described_file.h"

struct block_receiver {
    struct type *type; /* that it points to; NULL for void, and if that is unknown */
    uint64_t start;    /* where in the block it points */
    bool is_remote;    /* it is beyond a function that has also kept the block, as a pool does */
};

DEFINE_VECTOR(block_receiver_vector, struct block_receiver)

/** Fill in the first two members and leave the rest zeroed. */
struct block_trail {
    const struct allocation_facts *facts;
    uint64_t offset; /* of the byte in question */

    struct block_receiver_vector receivers;
    uint64_t returned; /* where in the block the result of the next call points */
    bool is_stored;    /* outside any frame, by some function so far */
    bool is_settled;   /* some receiver fits exactly and has the byte */
};

void block_trail_deinit(struct block_trail *trail);

/** Whether a struct or union @type at @start ends just where each of the blocks does. */
bool block_trail_fits(const struct block_trail *trail, const struct type *type, uint64_t start);

void block_trail_add(struct block_trail *trail, struct block_receiver receiver);

/** Follows the result of @call until the trail is settled or lost. Returns whether the function
 *  passes it on to its own caller. */
bool block_trail_follow(struct block_trail *trail, struct allocation_call call);
