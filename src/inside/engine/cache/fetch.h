/* Reads the program's code. Needs the engine's lock. */
#pragma once

#include "engine/probe.h"

/** Decodes the instruction at @address. It is cut short where memory stops being executable. */
enum decoding fetch_instruction(uint64_t address, struct instruction *out);

/** Fills in the instructions of the block at @address: none, if the first cannot be translated.
 *  Returns whether the program can change them without a system call. */
bool fetch_block(uint64_t address, struct block_plan *plan);
