/* The general registers, and the four orders that they come in: the instruction set's, DWARF's, a
 * signal context's and ptrace's. Every order is made from the one table here. Freestanding. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/ucontext.h>
#include <sys/user.h>

/* In the order of the instruction set: the name as <ucontext.h> spells it, the name as ptrace and
 * people spell it, DWARF's number, and whether a function must give the value back to its caller.
 */
#define EACH_REGISTER(ROW) \
    ROW(RAX, rax, 0, 0)    \
    ROW(RCX, rcx, 2, 0)    \
    ROW(RDX, rdx, 1, 0)    \
    ROW(RBX, rbx, 3, 1)    \
    ROW(RSP, rsp, 7, 1)    \
    ROW(RBP, rbp, 6, 1)    \
    ROW(RSI, rsi, 4, 0)    \
    ROW(RDI, rdi, 5, 0)    \
    ROW(R8, r8, 8, 0)      \
    ROW(R9, r9, 9, 0)      \
    ROW(R10, r10, 10, 0)   \
    ROW(R11, r11, 11, 0)   \
    ROW(R12, r12, 12, 1)   \
    ROW(R13, r13, 13, 1)   \
    ROW(R14, r14, 14, 1)   \
    ROW(R15, r15, 15, 1)

#define AS_NUMBER(NAME, name, dwarf, is_saved) NAME,
#define AS_DWARF_NUMBER(NAME, name, dwarf, is_saved) CFI_##NAME = (dwarf),
#define AS_SAVED_BIT(NAME, name, dwarf, is_saved) | (is_saved) << (dwarf)
#define AS_NAME(NAME, name, dwarf, is_saved) [dwarf] = #name,
#define AS_FACTS(NAME, name, dwarf, is_saved) \
    {dwarf, REG_##NAME, offsetof(struct user_regs_struct, name)},

/** The instruction set's numbers. */
enum reg {
    NO_REGISTER = -1,
    EACH_REGISTER(AS_NUMBER) REGISTER_COUNT
};

/** DWARF's numbers, in which the instruction pointer follows the general registers. */
enum {
    EACH_REGISTER(AS_DWARF_NUMBER) CFI_RIP = REGISTER_COUNT,
    CFI_REGISTER_COUNT,
    CFI_CALLEE_SAVED = 0 EACH_REGISTER(AS_SAVED_BIT) /* a bit for each DWARF number */
};

static const char dwarf_register_names[][4] = {EACH_REGISTER(AS_NAME)[CFI_RIP] = "rip"};

/** By the instruction set's number. */
static const struct register_facts {
    uint8_t dwarf_number;
    uint8_t context_index; /* in a ucontext's gregs */
    uint8_t ptrace_offset; /* in a user_regs_struct */
} register_facts[] = {EACH_REGISTER(AS_FACTS)};

#undef AS_NUMBER
#undef AS_DWARF_NUMBER
#undef AS_SAVED_BIT
#undef AS_NAME
#undef AS_FACTS

/** Where a function gets its first six integers or pointers. */
static const uint8_t function_argument_registers[] = {RDI, RSI, RDX, RCX, R8, R9};

static inline unsigned long long *ptrace_register(struct user_regs_struct *registers, enum reg reg)
{
    return (unsigned long long *)((char *)registers + register_facts[reg].ptrace_offset);
}

/** The engine does this at each allocation, so the loop is unrolled into plain moves. */
static inline void dwarf_registers_from_machine(uint64_t dwarf[CFI_REGISTER_COUNT],
                                                const uint64_t machine[REGISTER_COUNT],
                                                uint64_t rip)
{
#pragma GCC unroll 16
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        dwarf[register_facts[reg].dwarf_number] = machine[reg];
    dwarf[CFI_RIP] = rip;
}

static inline void dwarf_registers_to_machine(const uint64_t dwarf[CFI_REGISTER_COUNT],
                                              uint64_t machine[REGISTER_COUNT])
{
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        machine[reg] = dwarf[register_facts[reg].dwarf_number];
}

static inline void dwarf_registers_from_context(uint64_t dwarf[CFI_REGISTER_COUNT],
                                                const ucontext_t *context)
{
    const greg_t *slots = context->uc_mcontext.gregs;
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        dwarf[register_facts[reg].dwarf_number] = slots[register_facts[reg].context_index];
    dwarf[CFI_RIP] = slots[REG_RIP];
}

static inline void dwarf_registers_from_ptrace(uint64_t dwarf[CFI_REGISTER_COUNT],
                                               struct user_regs_struct registers)
{
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        dwarf[register_facts[reg].dwarf_number] = *ptrace_register(&registers, reg);
    dwarf[CFI_RIP] = registers.rip;
}

static inline void dwarf_registers_to_ptrace(const uint64_t dwarf[CFI_REGISTER_COUNT],
                                             struct user_regs_struct *registers)
{
    for (enum reg reg = RAX; reg < REGISTER_COUNT; reg++)
        *ptrace_register(registers, reg) = dwarf[register_facts[reg].dwarf_number];
    registers->rip = dwarf[CFI_RIP];
}
