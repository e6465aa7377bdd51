/* What a small function makes of its arguments, and of the result of one of its calls. This reads
 * machine code alone, so it serves stripped files too. Addresses are the file's own. */
#pragma once

#include "names/symbolizer.h"
#include "types/origins/origins.h"

/** The arguments that are passed in registers. Sets of them have bit N for the Nth, from 0. */
enum {
    PASSED_ARGUMENTS = 6
};

enum passed_mark {
    PASSED_OPAQUE = 1 << 0,   /* it comes from memory, or from code that was not followed */
    PASSED_NUMBER = 1 << 1,   /* a constant above 1 */
    PASSED_SCALED = 1 << 2,   /* multiplied or divided by a constant, as a count of elements is */
    PASSED_MIXED = 1 << 3,    /* computed from something opaque too */
    PASSED_ENLARGED = 1 << 4, /* by a constant above 1, and not then rounded */
    PASSED_PRODUCT = 1 << 5,  /* of two arguments */
    PASSED_MOVED = 1 << 6,    /* the function has put it there, and not just left it */
    PASSED_BLOCK = 1 << 7,    /* the result of the call in question, plus `offset` */
    PASSED_FRAME = 1 << 8,    /* the stack pointer at the entry, plus `offset` */
    PASSED_STEPPED = 1 << 9,  /* the offset is unknown */
};

/** All that a register may hold, on any way to one place. */
struct passed_value {
    int32_t offset;
    uint16_t marks;
    uint16_t arguments; /* that it is computed from; also by way of strlen */
};

/** A call, or the jumps with which a function ends in another. */
struct passed_call {
    bool is_reached;
    bool is_indirect;
    uint64_t target; /* if it is direct; of several jumps, the last */
    struct passed_value arguments[PASSED_ARGUMENTS];
};

struct passing {
    bool is_known; /* else the function is too large, or its code was not understood */
    struct passed_call call, tail;
    struct passed_value result;
    uint8_t pointers; /* the arguments through which it reads or writes */
    bool fills_block; /* it sets fields of the block, or has another function do that */
    bool hands_on;    /* it ends in a function that is given the block, and might return it */
};

/** Remembers what it has learnt of one file's functions. Fill in the first two members. */
struct passing_reader {
    struct described_file *file;
    struct symbolizer *symbolizer;
    struct map by_entry;
    struct passing_vector *known;
};

void passing_reader_deinit(struct passing_reader *reader);

/** The function around the call that returns to @return_address. If the call @stores_result, as
 *  posix_memalign does, the block is what it leaves where its first argument points. */
struct passing passing_around_call(struct passing_reader *reader, uint64_t return_address,
                                   bool stores_result);

/** The function at @entry, with no call in question. */
struct passing passing_of_function(struct passing_reader *reader, uint64_t entry);

/** The sum or the product of the @arguments of @call. */
struct passed_value passing_combine(const struct passed_call *call, uint8_t arguments,
                                    bool is_product);

enum result_fate {
    RESULT_DROPPED,
    RESULT_USED,
    RESULT_LEFT /* in its register, until the caller itself returns */
};

/** What the code at @return_address does with the result of its call. */
enum result_fate passing_result_fate(const struct passing_reader *reader, uint64_t return_address);
