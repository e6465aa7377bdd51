/* Which bits of an instruction's results are undefined, given those of its sources.
 *
 * A set bit means undefined. A bit of a result must be undefined if it could vary with the sources'
 * undefined bits. An instruction that has no better rule makes all its results undefined if any bit
 * of a source is. Registers that only form addresses are not sources: the caller checks those.
 *
 * The caller gathers, applies and commits, just before the instruction runs. */
#pragma once

#include "engine/x86/decode.h"

/** A set of registers has a bit for each, counted from these. rsp is never undefined, so its bit
 *  stands for the flags. All x87 and MMX registers share one bit. */
enum {
    SET_GENERAL = 0,
    SET_FLAGS = RSP,
    SET_VECTORS = 16,
    SET_MASKS = 48,
    SET_X87 = 56,
};

/** The flags are followed as the conditions that they make, since `less` may be certain where the
 *  sign and the overflow are not. The first eight are in the order of the opcodes of jcc. */
enum {
    CONDITION_OVERFLOW = 1 << 0,
    CONDITION_BELOW = 1 << 1,
    CONDITION_EQUAL = 1 << 2,
    CONDITION_NOT_ABOVE = 1 << 3,
    CONDITION_SIGN = 1 << 4,
    CONDITION_PARITY = 1 << 5,
    CONDITION_LESS = 1 << 6,
    CONDITION_NOT_GREATER = 1 << 7,
    CONDITION_ADJUST = 1 << 8,
    CONDITIONS_ALL = 0x1ff,
};

enum {
    RULE_OPERANDS_MAX = COMPUTATION_OPERANDS_MAX,
    RULE_OPERAND_BYTES = 64,
};

union operand_bits {
    uint8_t bytes[RULE_OPERAND_BYTES];
    uint64_t words[RULE_OPERAND_BYTES / 8];
};

/** A thread's undefined bits. */
struct undefined_registers {
    /** The registers that may have some. What the rest of this says of any other is stale, since
     *  translated code clears a bit here and nothing else. It never clears SET_X87. */
    uint64_t tainted;
    uint64_t general[REGISTER_COUNT];
    uint16_t conditions;
    uint16_t x87_status; /* C0 to C3, at their places in the status word; part of SET_X87 */
    uint64_t masks[8];
    uint8_t x87[8][16]; /* by physical number, as MMX names them */
    union operand_bits vectors[32];
};

/** Made once for each translation of an instruction. It is copied into the cache up to its last
 *  operand, and so holds no pointers. */
struct rule {
    /* Sets of registers. */
    uint64_t reads;    /* whose undefined bits may reach a result or stay, in whole or in part */
    uint64_t writes;   /* that may gain some */
    uint64_t replaces; /* that have none afterwards, if nothing in `reads` or in memory has any */
    int64_t immediate;
    uint16_t mnemonic;
    uint16_t conditions_read; /* only those that matter: `jle` and `setle` read one */
    bool keeps_places;        /* an undefined byte of a result mostly comes from a source's byte at
                                 the same place, as in a move, `and`, `add` or `pcmpeqb` */
    bool is_copy; /* operand 0 gets the bytes of operand 1, of the same size, and nothing else
                     happens but `clears_rest`: a plain move, a push or a pop */

    /* Only the rules use these. */
    uint8_t family, row;                       /* see probes/rules/step.h */
    uint16_t conditions_made, conditions_kept; /* the rest are of both new flags and old ones */
    int32_t displacement;
    uint8_t variant;
    uint8_t first, last; /* the operands that are computed with */
    uint8_t lane_count, lane_bytes, source_lane_bytes, vector_bytes;
    uint8_t opmask;
    int8_t x87_pops;
    bool is_zeroing;
    bool is_indirect; /* a broadcast or the opmask is dealt with apart from the row's function */
    bool sets_x87_status;
    bool zeroes_vectors; /* 0 to 15, from their word `variant` on */

    /** Memory is numbered as the instruction's `accesses`. Every register that is a source or a
     *  result is among these, but for the opmask, the flags, and what xsave and its kin use. */
    uint8_t operand_count;
    struct operand_use operands[RULE_OPERANDS_MAX];
};

/** The undefined bits of the sources, or of the results, by operand. Only an operand's first
 *  `bytes` count, and those start at its `offset`.
 *
 *  The caller fills in and stores those of memory, for a result as well as for a source, so that a
 *  masked store can leave lanes as they were. A gather's or a scatter's lanes lie side by side,
 * each at its lane's number. For `bt` and `xlat` it is the word or byte that is really accessed. */
struct rule_bits {
    uint64_t opmask;
    uint16_t conditions, x87_status;
    union operand_bits operands[RULE_OPERANDS_MAX];
};

/** The program's values before the instruction. Vector, mask and x87 registers come from
 *  engine/x86/vectors.h, which is slow but for the low 16 bytes of xmm0 to xmm15. Memory comes from
 *  program_read, and counts as zeros if that fails. */
struct rule_values {
    const uint64_t *general;
    uint64_t rflags;
    uint64_t addresses[2]; /* of the accesses */
};

/** Needs the engine's lock. For an instruction with `rep`, this is the rule of one round. The
 *  caller sees to branches, and to what xsave, xrstor and their kin do. */
void rule_make(struct rule *out, const struct instruction *instruction);

/** The conditions that @instruction looks at. It needs no lock, and is quick. */
uint16_t rule_conditions_read(const struct instruction *instruction);

/** Fills in all of @sources but memory. */
void rule_gather(const struct rule *rule, const struct undefined_registers *registers,
                 struct rule_bits *sources);

/** Changes nothing but @results: each operand that is written, and `conditions`, which includes
 *  those that the instruction leaves as they were. */
void rule_apply(const struct rule *rule, const struct rule_values *values,
                const struct rule_bits *sources, struct rule_bits *results);

/** Stores all of @results but memory. Afterwards a register that was written is in `tainted` only
 *  if it has an undefined bit. */
void rule_commit(const struct rule *rule, const struct rule_bits *results,
                 struct undefined_registers *registers);
