/* Changes the program's code in memory, where taking over a symbol is not enough: the C library
 * calls its own functions directly. Only while no other thread can be running that code. */
#pragma once

#include <link.h>

#include "base/macros.h"

/** False if the system forbids it. */
bool patches_write(uint64_t address, const void *code, size_t bytes);

/** Makes the function @name of @module, if it has one, jump to @replacement. */
bool patches_replace(const struct link_map *module, const char *name, void *replacement);

struct __attribute__((packed)) jump_instruction {
    uint8_t opcode;
    int32_t distance;
};

static inline struct jump_instruction patches_jump(uint64_t from, uint64_t to)
{
    return (struct jump_instruction){0xe9, (int32_t)(to - from - sizeof(struct jump_instruction))};
}

/** Whole pages for patches_write, which such a jump can reach from @code; or NULL. They count as
 *  dowse's footprint. */
void *patches_map_near(uint64_t code, size_t bytes);
