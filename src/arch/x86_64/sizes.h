/* Sizes that the processor and its calling convention fix. Freestanding. */
#pragma once

#include <stdint.h>

#define PAGE_BYTES ((uint64_t)4096)

enum {
    RED_ZONE_BYTES = 128 /* below the stack pointer, where a function may keep its variables */
};
