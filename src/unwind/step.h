/* The complete and slow way from a frame to its caller: every register, any rule.
 * Freestanding, and safe in a signal handler. */
#pragma once

#include "unwind/cfi.h"

/** The memory of another process. */
struct other_memory {
    bool (*read)(const void *context, uint64_t address, uint64_t *out);
    const void *context;
};

struct unwind_frame {
    uint64_t registers[CFI_REGISTER_COUNT];
    bool interrupted;                 /* rip is the next instruction to run, not a return address */
    struct range readable;            /* see stack_memory_read */
    const struct other_memory *other; /* NULL for a frame of this process */
};

/** An address inside the instruction that the frame is executing. */
static inline uint64_t unwind_frame_pc(const struct unwind_frame *frame)
{
    return frame->registers[CFI_RIP] - !frame->interrupted;
}

/** The frame of the function that this is inlined into. Scratch registers read as zero. */
__attribute__((always_inline)) static inline void unwind_frame_here(struct unwind_frame *frame)
{
    *frame = (struct unwind_frame){.interrupted = true};
    __asm__ volatile("mov %%rbx, 3*8(%0)\n\tmov %%rbp, 6*8(%0)\n\tmov %%rsp, 7*8(%0)\n\t"
                     "mov %%r12, 12*8(%0)\n\tmov %%r13, 13*8(%0)\n\tmov %%r14, 14*8(%0)\n\t"
                     "mov %%r15, 15*8(%0)\n\tlea 0(%%rip), %%rax\n\tmov %%rax, 16*8(%0)"
                     :
                     : "D"(frame->registers)
                     : "rax", "memory");
}

enum unwind_result {
    UNWIND_STEPPED,
    UNWIND_OUTERMOST, /* the tables say that there is no caller */
    UNWIND_BROKEN,    /* the caller cannot be found */
};

/** Makes @frame its caller's. @row is the one at unwind_frame_pc(frame). */
enum unwind_result unwind_step(struct unwind_frame *frame, const struct cfi_row *row);
