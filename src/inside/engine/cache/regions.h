/* Which of the program's memory holds code, and which of that it can change without a system call.
 * Needs the engine's lock. */
#pragma once

#include "base/macros.h"

void regions_init(void);

/** Whether anything is known about @range, which unmapping it would make untrue. */
bool regions_overlap(struct range range);

bool regions_is_executable(uint64_t address);
bool regions_is_shared(uint64_t address);

/** Whether it is writable, or shared and so perhaps writable at another address. */
bool regions_may_change(uint64_t address);

/** PROT_EXEC and PROT_WRITE, as far as they are known: the second only along with the first. */
int regions_protection(uint64_t address);

/** Each of these forgets the translations of what was in @range. */
void regions_map(struct range range, int protection, bool is_shared);
void regions_protect(struct range range, int protection);
void regions_unmap(struct range range);
void regions_invalidate(struct range range);
