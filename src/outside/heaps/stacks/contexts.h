/* The places at which a stack that no thread runs on may be resumed: in a ucontext_t, in a jmp_buf,
 * or in a bare pointer, as Boost.Context and hand-written switches keep them. */
#pragma once

#include "heaps/stacks/stacks.h"

enum {
    /* glibc's ucontext_t points to its own room for the x87 state. The scan knows one by this
     * distance from that pointer to its value. */
    UCONTEXT_SELF_DISTANCE =
        offsetof(ucontext_t, __fpregs_mem) - offsetof(ucontext_t, uc_mcontext.fpregs)
};

struct saved_ucontext {
    uint64_t address;
    struct range stack; /* what makecontext was given; anything at all if it was not called */
    uint64_t sp, pc;
};

/** @mark is the address of the pointer that the scan has found. */
bool contexts_read(const struct target *target, uint64_t mark, struct saved_ucontext *out);

/** Appends the parts of a context that a call has saved which hold registers that no call keeps. */
void contexts_list_scratch(const struct saved_ucontext *context, struct range_vector *out);

/** A word that points into a stack. */
struct stack_reference {
    uint64_t address, value;
    bool is_jmp_buf; /* it is the stack pointer of one, and was in disguise */
    struct disguised_pointer
        rbp; /* that jmp_buf disguises this too, though it may be any pointer */
};

DEFINE_VECTOR(stack_reference_vector, struct stack_reference)

/** Appends each word in a block or among the roots that points into the set @stacks. This reads all
 *  of that memory. */
void contexts_find_references(const struct heap *heap, const struct range_vector *stacks,
                              struct stack_reference_vector *out);
