/* Compilers turn `a && b` into `b && a` if b is harmless to read, as the value of an empty optional
 * is. The branch on b then decides nothing: its other way is only a detour to the same place. */
#pragma once

#include "probes/rules/rule.h"

/** The thread is at a conditional branch. Says whether both ways lead to one place with the same
 *  values, because a further branch on something defined sends them there. */
bool detours_meet(const struct engine_thread *thread, const struct undefined_registers *undefined);
