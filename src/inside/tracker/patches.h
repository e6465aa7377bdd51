/* Changes the program's code in memory, where taking over a symbol is not enough: the C library
 * calls its own functions directly. Only while no other thread can be running that code. */
#pragma once

#include <link.h>

#include "base/macros.h"

/** False if the system forbids it. */
bool patches_write(uint64_t address, const void *code, size_t bytes);

/** Makes the function @name of @module, if it has one, jump to @replacement. */
bool patches_replace(const struct link_map *module, const char *name, void *replacement);
