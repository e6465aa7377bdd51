/* The unwind rule of nearly every call in compiled code, small enough to cache for each return
 * address. It follows rip, rsp and rbp alone. Freestanding. */
#pragma once

#include "unwind/cfi.h"

enum short_rule_kind {
    SHORT_FROM_SP,    /* the caller's rsp is rsp plus base_offset */
    SHORT_FROM_BP,    /* it is rbp plus base_offset */
    SHORT_REALIGNED,  /* it is saved at rbp plus base_offset, and the caller's rbp at rbp */
    SHORT_OUTERMOST,  /* there is no caller */
    SHORT_UNKNOWN,    /* the code has no unwind table */
    SHORT_NEEDS_STEP, /* only unwind_step can do it */
};

/** The return address is just below the caller's rsp. */
struct short_rule {
    int32_t base_offset;
    int16_t bp_offset; /* from the caller's rsp to its saved rbp; 0 if rbp is unchanged */
    uint8_t kind;
};

struct short_rule short_rule_from_row(const struct cfi_row *row);
