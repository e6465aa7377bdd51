/* What an instruction does to the general registers and the six arithmetic flags, if it does not
 * fault. Translated code overwrites whatever these show to be dead, so every doubt is settled
 * towards more reads, more writes and fewer replacements. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    EFFECT_CARRY = 1 << 0,
    EFFECT_PARITY = 1 << 1,
    EFFECT_ADJUST = 1 << 2,
    EFFECT_ZERO = 1 << 3,
    EFFECT_SIGN = 1 << 4,
    EFFECT_OVERFLOW = 1 << 5,
    EFFECT_FLAGS_ALL = 0x3f,
};

/** Read: the value before may matter. Written: it may change. Replaced: the value before certainly
 *  neither matters nor survives, on any processor, so nothing is both read and replaced.
 *
 *  A register that is written only in part, or only sometimes, counts as read. Such a flag does
 *  not: it is written and not replaced. A system call or a trap reads and writes everything. */
struct effects {
    uint16_t general_read, general_written, general_replaced; /* a bit for each enum reg */
    uint8_t flags_read, flags_written, flags_replaced;
    bool stack_step_is_unknown; /* rsp may change, and not by a constant */
    int32_t stack_step;         /* otherwise, what is added to rsp */
    /* The other registers that it names, which leaves out those of xsave and its kin. */
    uint32_t vectors_used;
    uint8_t masks_used;
    bool uses_x87; /* or MMX */
};

static inline uint16_t effects_mentions(const struct effects *effects)
{
    return effects->general_read | effects->general_written;
}
