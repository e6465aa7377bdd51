/* The code that the probe adds to each block. These are members of its `struct probe`. */
#pragma once

#include "engine/x86/emit.h"

void calls_before_instruction(struct emitter *code, struct block_plan *plan, unsigned index);
void calls_after_instruction(struct emitter *code, struct block_plan *plan, unsigned index);
void calls_abandoned(struct engine_thread *thread, uint64_t note, unsigned done);
