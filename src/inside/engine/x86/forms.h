/* Remembers what Zydis has said, since a program has far fewer forms of instructions than
 * instructions. A form is the bytes before the displacement and the immediate. */
#pragma once

#include <Zydis/Zydis.h>

#include "engine/x86/decode.h"

/** Completes @out from its `bytes` and `address`, if their form is known. */
bool forms_find(struct instruction *out, size_t available);

/** After forms_find has failed: remembers the form, unless it is rare or there is no more room. */
void forms_add(const struct instruction *instruction, const ZydisDecodedInstruction *in);
