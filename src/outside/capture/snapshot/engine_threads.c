#include "capture/snapshot/engine_threads.h"

enum {
    REGISTERS = 16
};

/* What the engine has put aside goes where the upper vector registers were. Those count as roots
 * unless the thread is in a system call, when the record has all that matters. */
static void restore(const struct target *target, const struct ledger_layout *layout,
                    struct target_thread *thread)
{
    struct user_regs_struct *r = &thread->registers;
    unsigned long long *in_order[] = {&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp,    &r->rbp,
                                      &r->rsi, &r->rdi, &r->r8,  &r->r9,  &r->r10,    &r->r11,
                                      &r->r12, &r->r13, &r->r14, &r->r15, &r->eflags, &r->rip};
    uint64_t record[ARRAY_COUNT(in_order)], *aside = &thread->vector_words[REGISTERS];
    if (target_read(target, r->gs_base, record, sizeof record) != sizeof record)
        return;
    target_read(target, r->gs_base + layout->spills_offset, aside, REGISTERS * sizeof *aside);
    if (r->gs_base - r->rsp > layout->engine_stack_bytes)
        return;
    for (size_t i = 0; i < ARRAY_COUNT(in_order); i++) {
        if (i < REGISTERS)
            thread->vector_words[i] = *in_order[i];
        *in_order[i] = record[i];
    }
}

void engine_threads_restore(struct target *target, const struct ledger_layout *layout)
{
    VECTOR_EACH (thread, &target->threads)
        if (layout->engine_stack_bytes)
            restore(target, layout, thread);
}
