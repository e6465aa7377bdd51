/* Moves a function's first instructions, to make room for the jump of a detour. */
#pragma once

#include "base/bytes.h"
#include "ledger/layout/detour_layout.h"

/** Fills in what @out has of the moved bytes and the trampoline. @code starts with the function,
 *  which has @size_bytes, and has what follows too. False if the function cannot be changed safely.
 */
bool trampoline_make(struct bytes code, uint64_t size_bytes, struct planned_detour *out);
