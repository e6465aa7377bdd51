/* The crossings between the program, the engine and the kernel: switch.S. */
#pragma once

#include "engine/thread.h"

/** Translated code jumps here. It saves the program's registers and calls `dispatch`. */
void switch_enter(void);

/** From here to the end, the program's registers are being loaded. A signal in between sends the
 *  thread to switch_rearm. */
extern const char switch_resume[], switch_resume_end[], switch_rearm[];

/** Moves to the thread's own stack, calls @function and goes on at `resume`. */
_Noreturn void switch_start(void (*function)(struct engine_thread *));

/** Makes a call for the program, unless a signal is held. Up to switch_system_call_made, a signal
 *  sends the thread to switch_system_call_restart, which returns SYSTEM_CALL_RESTART. */
long switch_system_call(long number, const long arguments[6]);
extern const char switch_system_call_made[], switch_system_call_restart[];

/** The same, for a call that the kernel's seccomp filters are to see: see linux/filters.h. */
long switch_judged_call(long number, const long arguments[6]);
extern const char switch_judged_call_made[];

/** Makes a call of the engine's that may let a signal in. One that comes at switch_own_call_made is
 *  no fault, whatever its siginfo says. */
long switch_own_call(long number, const long arguments[6]);
extern const char switch_own_call_made[];

/** A call of clone or clone3. The child calls @function(@child) on its own engine stack, with its
 *  %gs set, and goes on at `resume`. */
long switch_clone(long number, const long arguments[6], struct engine_thread *child,
                  void (*function)(struct engine_thread *));

/** Sets *@is_free and ends the thread, without touching its stack in between. */
_Noreturn void switch_exit(_Atomic uint32_t *is_free, long status);

/** Gives the kernel @context, as at the end of a signal handler. */
_Noreturn void switch_sigreturn(ucontext_t *context);
void switch_restorer(void);

/** A fault from switch_guarded to switch_guarded_failed makes the function return false. */
extern const char switch_guarded[], switch_guarded_failed[];
bool switch_copy(void *to, const void *from, size_t bytes);

/** xsave and xrstor of the program's state, of which the thread's record holds a part. */
bool switch_save_vectors(void *area, uint64_t features);
bool switch_load_vectors(const void *area, uint64_t features);
