/* The system calls that name addresses. They must keep off dowse's memory, and may change what
 * memory holds code. */
#pragma once

#include "engine/probe.h"

enum {
    SYSTEM_CALL_MSEAL = 462
};

long mappings_call(struct system_call call);
