/* The system calls that name addresses. They must keep off dowse's memory, and may change what
 * memory holds code. */
#pragma once

#include "engine/probe.h"

/** The kernel refuses a range that reaches past this, unless it has five levels of page tables. */
#define USER_ADDRESSES_END ((UINT64_C(1) << 47) - PAGE_BYTES)

enum {
    SYSTEM_CALL_MSEAL = 462
};

long mappings_call(struct system_call call);
