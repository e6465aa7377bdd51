/* What is known of one thread's undefined bits. docs/uninitialised.md says how they are followed.
 */
#pragma once

#include "probes/rules/rule.h"

enum {
    /* A register, and memory that undefined bits were copied to, has an origin for each lane. */
    LANE_BYTES = 4,
    LANES_MAX = RULE_OPERAND_BYTES / LANE_BYTES,
    SAVED_STATES = 4,
    /* By the calling convention. */
    ARGUMENT_REGISTERS = 1 << RDI | 1 << RSI | 1 << RDX | 1 << RCX | 1 << R8 | 1 << R9,
    SCRATCH_REGISTERS = ARGUMENT_REGISTERS | 1 << RAX | 1 << R10 | 1 << R11,
};

#define SET_BIT(number) (UINT64_C(1) << (number))

/** Where an undefined byte came from: see origins.h. A lane has that of its first byte. */
struct byte_origin {
    uint64_t word;
};

/** Only lanes that have undefined bits count. */
struct register_origins {
    struct byte_origin general[REGISTER_COUNT][2], masks[8][2];
    struct byte_origin conditions, x87[4]; /* the x87 registers share theirs */
    struct byte_origin vectors[32][LANES_MAX];
};

struct undefined_state {
    struct undefined_registers registers;
    struct register_origins origins;
};

/** The frame in which a stack origin was last found. */
struct frame_memo {
    struct range bytes; /* up to its return address */
    uint64_t return_address;
    uint64_t pc; /* what its callee returns to; or for the innermost frame, the instruction */
    bool is_innermost;
};

struct undefined_thread {
    struct undefined_state now;
    uint64_t unresolved; /* the registers whose origins may still be mere addresses */

    /* Where the program is, during a callout: see undefined_enter. */
    uint64_t pc, sp, stack_top;
    struct frame_memo frame;
    struct range block; /* in which a heap origin was last found, during this callout */
    uint32_t block_site;
    struct range reported_text; /* if that is the last that a routine has told of */

    /* For signal handlers to return to, and for xrstor. Each has a key, which is 0 if it is free.
     */
    uint64_t keys[SAVED_STATES];
    uint32_t next_saved;
    struct undefined_state saved[SAVED_STATES];
};
