/* The time. */
#pragma once

#include <time.h>

#include "base/macros.h"

static inline uint64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
}
