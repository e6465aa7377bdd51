#include "probes/check/check_faults.h"

#include "engine/cache/fetch.h"
#include "engine/engine.h"
#include "engine/x86/access.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"
#include "probes/check/shadow.h"
#include "probes/heap/allocator.h"
#include "probes/heap/redirect.h"

enum {
    LARGEST_FRAME_BYTES = 2 << 20
};

#define FARTHEST_STACK_BYTES (UINT64_C(1) << 36)

static struct {
    uint64_t address; /* or 0, where the processor gives none */
    struct mistake mistake;
    bool is_reported;
} fault;

static void blame(struct engine_thread *thread, const struct access *access, struct range bytes)
{
    (void)thread;
    bool is_outside = (bytes.end - 1) >> SHADOW_ADDRESS_BITS;
    if (!range_contains(bytes, fault.address) && (fault.address || !is_outside))
        return;
    fault.is_reported = shadow_find(bytes) < bytes.end;
    if (access->shape != ACCESS_PLAIN && fault.address)
        bytes.start = fault.address;
    fault.mistake.access = access->writes ? MEMORY_WRITE : MEMORY_READ;
    fault.mistake.address = bytes.start;
    fault.mistake.size_bytes = range_size(bytes);
}

/* After a wild call, the return address shows who made it. */
static struct unwind_frame frame_before_jump(const struct engine_thread *thread,
                                             struct unwind_frame frame)
{
    uint64_t top;
    return program_read(&top, thread->registers[RSP], sizeof top) && modules_find(top)
               ? heap_caller_frame(thread)
               : frame;
}

static bool is_in_live_block(uint64_t address)
{
    struct range slot = slots_find(address);
    struct live_block live;
    return slot.end && allocator_find(slot, &live) && address - live.address < live.size_bytes;
}

/* A program that handles faults may protect its own memory, map a file beyond its end, or run out
 * of stack. What it has not mapped at all, or what is no block of the heap, is never its own. */
static bool is_on_own_memory(struct engine_thread *thread, const siginfo_t *info)
{
    uint64_t address = (uintptr_t)info->si_addr, sp = thread->registers[RSP];
    if (info->si_code == SI_KERNEL)
        return false;
    if (slots_find(address).end)
        return is_in_live_block(address);
    if (info->si_signo == SIGBUS || info->si_code != SEGV_MAPERR)
        return true;
    uint64_t top = heap_thread(thread)->stack_top;
    return address < top && address - (sp - RED_ZONE_BYTES) < LARGEST_FRAME_BYTES;
}

/* The address is where the stack was to grow, or in a frame that begins beyond the stack's end. */
static bool is_beyond_stack(struct engine_thread *thread, const siginfo_t *info)
{
    uint64_t address = (uintptr_t)info->si_addr, sp = thread->registers[RSP];
    uint64_t top = heap_thread(thread)->stack_top;
    char byte;
    if (info->si_signo != SIGSEGV || address + 2 * RED_ZONE_BYTES < sp ||
        program_read(&byte, address, 1))
        return false;
    if (address <= sp + PAGE_BYTES && program_read(&byte, sp + PAGE_BYTES, 1))
        return true;
    return address < top && top - sp < FARTHEST_STACK_BYTES && !program_read(&byte, sp, 1);
}

/* DETAIL_NONE if the program has mapped nothing at the address. */
static enum error_detail find_obstacle(const siginfo_t *info, enum memory_access access)
{
    uint64_t address = (uintptr_t)info->si_addr;
    char byte;
    if (info->si_signo == SIGBUS)
        return info->si_code == BUS_ADRERR ? DETAIL_BEYOND_FILE : DETAIL_NONE;
    if (info->si_code != SEGV_ACCERR || !process.has_ledger || slots_contain(address) ||
        range_contains(process.ledger.header->layout.own_table, address))
        return DETAIL_NONE;
    return access == MEMORY_WRITE && program_read(&byte, address, 1) ? DETAIL_READ_ONLY
                                                                     : DETAIL_PROTECTED;
}

void check_faults_report(struct engine_thread *thread, const siginfo_t *info, bool is_fatal)
{
    if (info->si_signo != SIGSEGV && info->si_signo != SIGBUS)
        return;
    /* A crash handler often restores the default action, and lets the same fault happen again. */
    struct fault_place *handled = &check_thread(thread)->handled_fault;
    if (is_fatal ? handled->rip == thread->rip && handled->sp == thread->registers[RSP]
                 : is_on_own_memory(thread, info))
        return;
    *handled = (struct fault_place){thread->rip, thread->registers[RSP]};
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    struct instruction instruction;
    engine_lock();
    fault.address = (uintptr_t)info->si_addr;
    fault.is_reported = false;
    fault.mistake = (struct mistake){MEMORY_WILD, .routine = redirect_name(routine),
                                     .signal = info->si_signo, .is_fatal = is_fatal};
    if (fetch_instruction(thread->rip, &instruction) != DECODED) {
        fault.mistake.access = MEMORY_EXECUTE;
        fault.mistake.address = thread->rip;
        frame = frame_before_jump(thread, frame);
        instruction.access_count = 0;
    }
    for (unsigned i = 0; i < instruction.access_count; i++)
        access_each_range(thread, &instruction.accesses[i], blame);
    if (routine)
        fault.mistake.size_bytes = 0; /* that of our instruction would mislead */
    struct mistake mistake = fault.mistake;
    bool is_new = mistake.access && !fault.is_reported;
    engine_unlock();
    if (mistake.access != MEMORY_EXECUTE && is_beyond_stack(thread, info))
        mistake.kind = MEMORY_STACK_EXHAUSTED;
    else
        mistake.detail = find_obstacle(info, mistake.access);
    if (is_new)
        check_errors_report(thread, frame, mistake);
}
