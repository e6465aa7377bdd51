/* The program's view of the processor: the real one, less what the engine cannot translate. */
#pragma once

#include "engine/thread.h"

/** A callout that stands in for the instruction. */
void cpuid_answer(struct engine_thread *thread, const void *unused);

/** Needs the engine's lock. */
bool cpuid_has_bmi2(void);
