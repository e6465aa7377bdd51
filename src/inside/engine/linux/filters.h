/* The program's seccomp filters. The engine runs them itself, on each call as the program made it.
 * So they see the program's own address and arguments, also of the calls that the engine emulates,
 * and never see a call of the engine's or of its loader's.
 *
 * The kernel gets a *stand-in* for each: the same filter, but for the calls of switch_judged_call
 * alone. It checks the code and the right to install it, and serves a supervisor or a tracer. */
#pragma once

#include "engine/probe.h"

/** Makes a call of prctl or seccomp. */
long filters_call(struct engine_thread *thread, struct system_call call);

/** For a thread that has filters. False if they refuse @call. Its result is then set, and a signal
 *  may be held; or the thread has ended. */
bool filters_admit(struct engine_thread *thread, struct system_call *call);

/** After an admitted call that has left `asks_kernel` set. */
void filters_note_unasked(void);

/** Fills @out, unless that is NULL, with a text for each filter of the list @newest, and returns
 *  their number. The engine that is executed next gives each to filters_inherit, in order. */
size_t filters_list(const struct call_filter *newest, const char **out);
void filters_inherit(struct engine_thread *thread, const char *text);

/** Before a program is executed without the engine: has the kernel apply the filters to it. */
void filters_hand_over(struct engine_thread *thread);
