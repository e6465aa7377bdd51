/* Reads the program's code. Needs the engine's lock. */
#pragma once

#include "engine/probe.h"

/** Decodes the instruction at @address. It is cut short where memory stops being executable. */
enum decoding fetch_instruction(uint64_t address, struct instruction *out);

/** Fills in the block at @plan->address: with no instructions, if the first cannot be translated.
 */
void fetch_block(struct block_plan *plan);
