/* Routines in C that added code calls with ops_call_lean, where a callout would take too long.
 *
 * Nothing is saved for such a routine. It keeps the general registers that it uses, and touches no
 * others, so it may call only LEAN functions. It has 2 KB of stack, and cannot see the program's
 * registers. The direction flag and the alignment check are as the program has set them. */
#pragma once

#include "engine/code/ops.h"

#define LEAN __attribute__((target("general-regs-only")))
#define LEAN_INLINE __attribute__((always_inline)) LEAN static inline
#define LEAN_ROUTINE __attribute__((no_caller_saved_registers)) LEAN

/** Calls one routine from another. The compiler does not see it, and so saves nothing for it. The
 *  caller must then return at once. */
// clang-format off
#define LEAN_CALL(routine) \
    __asm__ volatile("sub $128, %%rsp; call %P0; add $128, %%rsp" : : "X"(routine) : "cc", "memory")
// clang-format on

/** A call is followed by 3 bytes that restore rsp, a jump of up to 5, and then the aligned data. */
#define LEAN_DATA_AFTER(return_address) \
    ((uint8_t *)(((uintptr_t)(return_address) + 3 + 5 + 3) & ~(uintptr_t)3))

LEAN_INLINE struct engine_thread *lean_thread(void)
{
    struct engine_thread *thread;
    __asm__("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
    return thread;
}

LEAN_INLINE const struct lean_call *lean_call_of(const struct engine_thread *thread)
{
    return thread->lean_stack_top - 1;
}

/** What ops_jump_after_lean was given. It is aligned to 4 bytes. */
LEAN_INLINE const void *lean_data(const struct lean_call *call)
{
    return LEAN_DATA_AFTER(call->return_address);
}
