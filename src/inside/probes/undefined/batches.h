/* Gathers what a block does to the mirror into batches, each of which works out one address.
 *
 * A batch runs before the first of its instructions, and does all its tests before it writes. One
 * that finds anything but zeros leaves the block, which is then translated with more care. */
#pragma once

#include "engine/code/ops.h"
#include "engine/probe.h"

enum mirror_action {
    MIRROR_TEST,
    MIRROR_CLEAR,
    MIRROR_FRESHEN,
    MIRROR_MARK, /* a return address */
};

enum {
    BATCH_ITEMS_MAX = 16,
    BATCH_FRESH_BYTES_MAX = 256,
};

struct batch_item {
    int32_t offset; /* from the batch's place */
    uint16_t bytes;
    uint8_t action;
};

struct mirror_batch {
    struct operand_place place; /* by the registers before instruction `index` */
    uint8_t index, count, piece_count;
    bool is_open;
    struct batch_item items[BATCH_ITEMS_MAX];
};

struct mirror_batches {
    const struct block_plan *plan;
    unsigned count, first_open;
    /* No batch may come before these instructions: any, one that writes, or one that freshens. */
    unsigned earliest, earliest_write, earliest_fresh;
    unsigned last_test;                            /* the batch whose tests run last */
    int32_t rsp_steps[BLOCK_INSTRUCTIONS_MAX + 1]; /* summed, before each instruction */
    struct mirror_batch items[3 * BLOCK_INSTRUCTIONS_MAX];
};

/** Most writes are to bytes that are defined already, and so allowed. For such a write a test does
 *  all that is needed, until that fails. This is false where it would fail at once, or cost more.
 */
static inline bool batches_may_test_write(const struct access *access)
{
    const struct operand_place *place = &access->place;
    return place->base != RSP && (place->base != NO_REGISTER || place->index != NO_REGISTER);
}

void batches_begin(struct mirror_batches *batches, const struct block_plan *plan);

/** For instruction @index. They are given in order, and each ends with batches_pass. */
void batches_add(struct mirror_batches *batches, unsigned index, struct operand_place place,
                 unsigned bytes, enum mirror_action action);

/** With @is_barrier, nothing that comes later is done before the instruction. */
void batches_pass(struct mirror_batches *batches, unsigned index, bool is_barrier);

/** Adds the code of those that come before instruction @index. */
void batches_emit(struct ops *ops, const struct mirror_batches *batches, unsigned index);

/** Adds a snippet's code that makes @bytes at @place fresh, in a loop if they are many. */
void batches_emit_fresh(struct ops *ops, struct operand_place place, unsigned bytes);

/** Adds the code of one action. A test, or a fault, goes on at @label. */
void batches_emit_one(struct ops *ops, const struct op_value registers[2],
                      struct operand_place place, struct batch_item item, struct op_label label);
