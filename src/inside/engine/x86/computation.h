/* What an instruction computes, and from which bytes of which registers. It is for a probe that
 * follows values, and takes too long to work out for every instruction: see decode_computation.
 *
 * `effects` has the flags and the registers that only form addresses. The control and status words
 * of SSE and x87, the x87 tags, and the segment and tile registers are not described. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** How the result depends on the sources. A bit's or a lane's place counts from the start of its
 *  operand. Where the lanes' results are single bits of a mask register, lane N gives bit N. */
enum computation_class {
    COMPUTES_OTHER,
    COMPUTES_MOVE,    /* one source, cut short or extended with zeros or with its sign */
    COMPUTES_BITWISE, /* each bit from the bits at the same place */
    COMPUTES_ADD,     /* each bit from those at its place and below, within its lane */
    COMPUTES_SHIFT,   /* bits move within their lanes, by a count in the last operand */
    COMPUTES_COMPARE, /* nothing but flags */
    COMPUTES_SHUFFLE, /* each byte is one of the sources', or zero, or a sign */
    COMPUTES_LANES,   /* each lane from the lanes at the same place */
};

enum operand_file {
    OPERAND_GENERAL,
    OPERAND_VECTOR,
    OPERAND_MASK,
    OPERAND_MMX,
    OPERAND_X87,    /* numbered from the top of the stack before the instruction: a push writes 7 */
    OPERAND_MEMORY, /* numbered as the instruction's `accesses` */
    OPERAND_IMMEDIATE,
};

/** Bytes that are written and not read are certainly replaced, but for those of memory that the
 *  access leaves out. In `xor r,r`, `sbb r,r`, `pcmpeqb x,x` and the like, nothing is read. */
struct operand_use {
    uint8_t file, number;
    uint8_t offset; /* within the register: 1 for ah, bh, ch and dh */
    bool reads, writes;
    bool clears_rest;  /* the bytes above these get a fixed value; otherwise they keep theirs */
    bool is_broadcast; /* one element in memory stands for every lane */
    uint16_t bytes;
};

enum {
    COMPUTATION_OPERANDS_MAX = 12
};

struct computation {
    /** For each file below OPERAND_MEMORY, a bit for each register of which any byte is used. This
     *  also has an opmask, a gather's indexes, and all that xsave or vzeroupper uses unnamed. */
    uint32_t read[OPERAND_MEMORY], written[OPERAND_MEMORY];
    uint8_t class;
    uint8_t lane_bytes;   /* for an add, a shift or lanes */
    uint8_t opmask;       /* k1 to k7, if it chooses the lanes that are written; else 0 */
    int8_t x87_pops;      /* -1 for a push, which fptan and fsincos omit for a huge angle */
    uint8_t vector_bytes; /* the length that it works on: 8 for MMX, 16 for SSE, or as encoded */
    bool is_zeroing;      /* lanes that the opmask leaves out are cleared, and not kept */
    int32_t displacement; /* of lea */
    int64_t immediate;
    const char *name; /* of the mnemonic */

    /** In Intel's order, with the implied ones last. For lea: result, base, index, and the scale's
     *  logarithm as `immediate`. */
    uint8_t operand_count;
    struct operand_use operands[COMPUTATION_OPERANDS_MAX];
};
