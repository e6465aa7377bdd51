/* What has been learnt about where the program's code meets undefined bits. Code is translated as
 * if it never did, and anew when it does. Nothing is unlearnt. Needs the engine's lock. */
#pragma once

#include "base/macros.h"

/** About one instruction. */
enum lesson {
    LESSON_MEMORY = 1,      /* what it reads may be undefined or forbidden, or have no mirror */
    LESSON_CONDITIONS = 2,  /* a condition that it sets, and that is used, may be undefined */
    LESSON_FIRST_WRITE = 4, /* what it writes may have been undefined or forbidden before */
};

unsigned lessons_of_instruction(uint64_t address);

/** The registers that may be tainted when the block at @address starts. */
uint64_t lessons_of_entry(uint64_t address);

/** Both also forget the translations that have that address. */
void lessons_add_for_instruction(uint64_t address, enum lesson lesson);
void lessons_add_for_entry(uint64_t address, uint64_t registers);
