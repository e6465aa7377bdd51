/* Turns Zydis's operands into the registers and the memory that an instruction uses. */
#pragma once

#include <Zydis/Zydis.h>

#include "engine/x86/decode.h"

/** Fills in `mentions`, `accesses` and `operand`. The rest of @out is complete. */
void operands_describe(struct instruction *out, const ZydisDecodedInstruction *in,
                       const ZydisDecodedOperand *operands);
