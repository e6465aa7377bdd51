/* The program's own registers, for the threads of a process that is stopped under the engine. */
#include "capture/snapshot/standstill.h"

#include "arch/x86_64/registers.h"

enum {
    KEPT_VECTOR_REGISTERS = 8 /* the words of the others make way for what is put aside */
};

static uint64_t find_doubtful(uint64_t tainted, bool has_vectors)
{
    uint64_t doubtful = 0;
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        doubtful |= (tainted >> reg & 1) << register_facts[reg].dwarf_number;
    for (unsigned i = 0; has_vectors && i < KEPT_VECTOR_REGISTERS; i++)
        doubtful |= (tainted >> (REGISTER_COUNT + i) & 1) << (CFI_REGISTER_COUNT + i);
    return doubtful;
}

/* What the engine has put aside goes where the upper vector registers were. Those count as roots
 * unless the thread is in a system call, when the record has all that matters. */
static void restore(const struct target *target, const struct ledger_layout *layout,
                    struct target_thread *thread)
{
    struct user_regs_struct *r = &thread->registers;
    struct {
        uint64_t registers[REGISTER_COUNT], rflags, rip;
    } record; /* how the engine's record of a thread starts */
    uint64_t *aside = &thread->vector_words[REGISTER_COUNT];
    if (target_read(target, r->gs_base, &record, sizeof record) != sizeof record)
        return;
    target_read(target, r->gs_base + layout->spills_offset, aside, REGISTER_COUNT * sizeof *aside);
    bool is_in_engine = r->gs_base - r->rsp <= layout->engine_stack_bytes;
    if (layout->grains_address && layout->tainted_offset)
        thread->doubtful_registers =
            find_doubtful(target_word(target, r->gs_base + layout->tainted_offset), !is_in_engine);
    if (!is_in_engine)
        return;
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++) {
        thread->vector_words[reg] = *ptrace_register(r, reg);
        *ptrace_register(r, reg) = record.registers[reg];
    }
    r->eflags = record.rflags;
    r->rip = record.rip;
}

void engine_threads_restore(struct target *target, const struct ledger_layout *layout)
{
    if (!layout->engine_stack_bytes)
        return;
    target->engine_address = layout->tracker.start;
    VECTOR_EACH (thread, &target->threads)
        restore(target, layout, thread);
}
