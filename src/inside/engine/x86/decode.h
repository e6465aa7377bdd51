/* What the engine and its probes need to know about one instruction. */
#pragma once

#include "engine/thread.h"
#include "engine/x86/computation.h"
#include "engine/x86/effects.h"

enum {
    INSTRUCTION_BYTES_MAX = 15
};

/** The operand that a ModRM byte describes: memory, or a register. */
struct operand_place {
    int64_t displacement; /* the whole address, if there is no base and no index */
    int8_t base, index;   /* enum reg */
    uint8_t scale_shift;
    uint8_t segment; /* its prefix, or 0 */
    bool is_narrow;  /* the address has 32 bits */
    bool is_register;
};

enum {
    SEGMENT_FS = 0x64,
    SEGMENT_GS = 0x65
};

/** Only for ACCESS_PLAIN do `place` and `bytes` say it all: for the rest, see engine/x86/access.h.
 */
enum access_shape {
    ACCESS_PLAIN,
    ACCESS_REPEATED,    /* rep: rcx elements of `bytes` */
    ACCESS_WHILE_SAME,  /* repe cmps and scas */
    ACCESS_UNTIL_SAME,  /* repne cmps and scas */
    ACCESS_MASKED,      /* the lanes that the mask selects */
    ACCESS_PACKED,      /* compress and expand: as many lanes as it selects */
    ACCESS_BROADCAST,   /* all of it, if the mask selects anything */
    ACCESS_GATHERED,    /* and scattered: `place.index` is a vector register */
    ACCESS_BIT_STRING,  /* bt and its kin: register `mask` holds a bit number */
    ACCESS_TRANSLATION, /* xlat: al is the index */
    ACCESS_LINE,        /* clzero: the cache line that holds the address */
};

enum mask_kind {
    MASK_OPMASK,
    MASK_VECTOR, /* the top bit of each lane */
    MASK_MMX,
};

struct access {
    struct operand_place place; /* by the registers before the instruction */
    uint16_t bytes; /* xsave and xrstor may go on beyond these, which end with the header */
    uint8_t shape;
    bool reads, writes;
    bool is_stack; /* implied by push, pop, call, ret, enter or leave */
    bool is_scan;  /* scas, not cmps */
    uint8_t lane_bytes, lane_count, index_bytes;
    uint8_t mask, mask_kind;
};

enum flow {
    FLOW_NEXT,
    FLOW_TRAP, /* int3, ud2, hlt: goes on only if a handler makes it */
    FLOW_SYSTEM_CALL,
    FLOW_JUMP,
    FLOW_BRANCH,
    FLOW_LOOP, /* loop and jrcxz, which have only short forms */
    FLOW_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_INDIRECT_CALL,
    FLOW_RETURN,
};

enum repeat {
    REPEAT_NONE,
    REPEAT_ALWAYS,
    REPEAT_WHILE_SAME,
    REPEAT_UNTIL_SAME
};

struct instruction {
    uint64_t address;
    uint8_t bytes[INSTRUCTION_BYTES_MAX], length;
    uint64_t target; /* of a direct branch or a rip-relative operand; what a return pops besides */
    uint16_t mnemonic; /* a ZydisMnemonic */
    uint8_t flow, repeat;
    uint8_t opcode;
    uint8_t modrm_offset; /* if it has an operand relative to rip; else 0 */
    bool extends_base, extends_index, is_narrow;
    bool loads_sp; /* gives rsp a value that may lie on another stack */

    bool uses_gs; /* it accesses memory through %gs, or reads or sets its base */
    uint8_t access_count;
    struct effects effects;
    struct access accesses[2];
    struct operand_place operand; /* of an indirect jump or call, or of lea */
};

enum decoding {
    DECODED,
    DECODING_CUT_SHORT,
    DECODING_UNKNOWN,
    DECODING_UNSUPPORTED,
};

/** %fs must still be the engine's own. */
void decode_init(void);

/** Decodes the first @available of @out->bytes, which came from @out->address. Needs the engine's
 *  lock. */
enum decoding decode(struct instruction *out, size_t available);

/** The same, but it always asks Zydis, and remembers nothing. */
enum decoding decode_anew(struct instruction *out, size_t available);

/** For an instruction that has been decoded. It asks Zydis again, and needs the engine's lock. */
void decode_computation(const struct instruction *instruction, struct computation *out);
