/* The threads that glibc has made, by their control blocks. A control block records where its
 * thread's stack is, which the mappings do not: neighbours merge unless a guard mapping parts them,
 * and a program may supply any memory as a stack. */
#pragma once

#include "target/target.h"

enum {
    GLIBC_THREAD_ALIGNMENT = 64,
    GLIBC_THREAD_BYTES = 2304, /* of a control block, which has the values of the thread's keys */
    GLIBC_THREAD_SELF_OFFSET = 16, /* of a control block's second pointer to itself */
    GLIBC_JMP_BUF_RBP_OFFSET = 8,
    GLIBC_JMP_BUF_SP_OFFSET = 48,
    GLIBC_JMP_BUF_PC_OFFSET = 56,
};

struct glibc_thread {
    uint64_t self;      /* the address of the control block, which is the thread pointer */
    struct range stack; /* with its guard, its thread-local storage and the control block */
    bool is_released;   /* it has ended, and was joined or detached */
};

DEFINE_VECTOR(glibc_thread_vector, struct glibc_thread)

/** Appends, once each, the threads that glibc's lists lead to from @thread_pointers: those that
 * run, those that have ended, and those whose stacks it keeps for reuse. The main thread is not
 * among them, as its stack is the kernel's. */
void glibc_threads_list(const struct target *target, const struct u64_vector *thread_pointers,
                        struct glibc_thread_vector *out);

/** False if @self is no control block, or the main thread's. */
bool glibc_thread_read(const struct target *target, uint64_t self, struct glibc_thread *out);

/** Finds the thread whose stack ends at @top. */
bool glibc_thread_below(const struct target *target, uint64_t top, struct glibc_thread *out);

/** The part of an ended thread's stack that still counts. */
struct range glibc_thread_remains(const struct glibc_thread *thread);

/** Where the control block at @self points into its table of thread-local blocks, or 0. */
uint64_t glibc_thread_table(const struct target *target, uint64_t self);

/** The address that setjmp has disguised as @word, in a process whose secret is @guard. */
static inline uint64_t glibc_demangle(uint64_t word, uint64_t guard)
{
    return (word >> 17 | word << 47) ^ guard;
}

/** That secret, by way of any thread. */
uint64_t glibc_pointer_guard(const struct target *target, uint64_t thread_pointer);
