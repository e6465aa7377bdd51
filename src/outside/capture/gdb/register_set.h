/* The registers as gdb numbers and describes them, for the processor that dowse runs on. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "ledger/layout/debug_layout.h"

/** Appends the target description. */
void register_set_describe(struct buffer *out);

/** Appends the bytes of register @number, or for NO_INDEX those of all. False if there is none. */
bool register_set_get(const struct debug_registers *registers, uint64_t number, struct buffer *out);

/** The reverse. False if @value has another size. One that no program can change stays as it is. */
bool register_set_put(struct debug_registers *registers, uint64_t number, struct bytes value);

/** Fills @out with the xsave area as a core file has it, and returns how many bytes that has. */
size_t register_set_for_core(const struct debug_registers *registers,
                             uint8_t out[DEBUG_VECTOR_BYTES]);
