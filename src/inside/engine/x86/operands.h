/* Turns Zydis's operands into the registers and the memory that an instruction uses. */
#pragma once

#include <Zydis/Zydis.h>

#include "engine/x86/decode.h"

static inline enum reg general_register(ZydisRegister name)
{
    if (name < ZYDIS_REGISTER_AL || name > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    if (name >= ZYDIS_REGISTER_AX)
        return (name - ZYDIS_REGISTER_AX) % REGISTER_COUNT;
    /* al to bl, ah to bh, and then spl onwards. */
    return name - (name < ZYDIS_REGISTER_AH ? ZYDIS_REGISTER_AL : ZYDIS_REGISTER_AH);
}

static inline uint16_t general_bit(ZydisRegister name)
{
    enum reg reg = general_register(name);
    return reg == NO_REGISTER ? 0 : 1 << reg;
}

/** Fills in `accesses`, `operand` and `uses_gs`. All before them in @out is complete. */
void operands_describe(struct instruction *out, const ZydisDecodedInstruction *in,
                       const ZydisDecodedOperand *operands);

/** Fills in `effects`, by `flow` and `repeat`. */
void operands_describe_effects(struct instruction *out, const ZydisDecodedInstruction *in,
                               const ZydisDecodedOperand *operands);

/** Might a general register that Zydis calls written keep its value all the same? */
bool operands_may_keep_result(const struct instruction *instruction,
                              const ZydisDecodedInstruction *in);

void operands_describe_computation(struct computation *out, const struct instruction *instruction,
                                   const ZydisDecodedInstruction *in,
                                   const ZydisDecodedOperand *operands);
