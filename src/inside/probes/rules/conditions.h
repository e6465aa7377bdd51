/* Between the processor's flags and the conditions of rule.h. */
#pragma once

#include "probes/rules/partial.h"
#include "probes/rules/rule.h"

enum {
    CONDITIONS_COMPOUND = CONDITION_NOT_ABOVE | CONDITION_LESS | CONDITION_NOT_GREATER,
};

/** The flags' places in rflags. */
enum {
    RFLAGS_CARRY = 0x1,
    RFLAGS_PARITY = 0x4,
    RFLAGS_ADJUST = 0x10,
    RFLAGS_ZERO = 0x40,
    RFLAGS_SIGN = 0x80,
    RFLAGS_OVERFLOW = 0x800,
};

static inline unsigned conditions_if(bool is_so, unsigned conditions)
{
    return is_so ? conditions : 0;
}

/** Adds each condition of several flags that one of @single is part of. */
static inline unsigned conditions_with_compounds(unsigned single)
{
    return single |
           conditions_if(single & (CONDITION_BELOW | CONDITION_EQUAL), CONDITION_NOT_ABOVE) |
           conditions_if(single & (CONDITION_SIGN | CONDITION_OVERFLOW), CONDITION_LESS) |
           conditions_if(single & (CONDITION_SIGN | CONDITION_OVERFLOW | CONDITION_EQUAL),
                         CONDITION_NOT_GREATER);
}

/** The undefined ones among the three flags that only describe a result. */
static inline unsigned conditions_of_result(struct partial result, unsigned bytes)
{
    return conditions_if(partial_is_zero(result).undefined, CONDITION_EQUAL) |
           conditions_if(result.undefined & sign_bit(bytes), CONDITION_SIGN) |
           conditions_if(result.undefined & 0xff, CONDITION_PARITY);
}

/** @code is the low four bits of the opcode of a jcc. */
static inline bool condition_holds(uint64_t rflags, unsigned code)
{
    static const uint16_t flags[] = {
        RFLAGS_OVERFLOW, RFLAGS_CARRY,  RFLAGS_ZERO, RFLAGS_CARRY | RFLAGS_ZERO,
        RFLAGS_SIGN,     RFLAGS_PARITY, RFLAGS_SIGN, RFLAGS_SIGN | RFLAGS_ZERO};
    if (code >= 12 && (rflags & RFLAGS_OVERFLOW))
        rflags ^= RFLAGS_SIGN;
    return ((rflags & flags[code / 2]) != 0) != (code & 1);
}
