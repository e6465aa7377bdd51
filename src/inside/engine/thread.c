#include "engine/thread.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/services/call_stack.h"
#include "engine/services/writes.h"
#include "engine/x86/switch.h"
#include "ledger/writer/private_memory.h"
#include "unwind/step.h"

/* Below the record, from the bottom: a guard page, the engine's stack, the stack for lean calls and
 * the stack for signals. */
enum {
    SIGNAL_STACK_BYTES = 64 << 10,
    LEAN_STACK_BYTES = 2 << 10,
    BELOW_RECORD_BYTES = PAGE_BYTES + THREAD_STACKS_BYTES,
};

#define CHECK_OFFSET(field, offset) \
    _Static_assert(offsetof(struct engine_thread, field) == (offset), #offset)
CHECK_OFFSET(rflags, THREAD_RFLAGS);
CHECK_OFFSET(resume, THREAD_RESUME);
CHECK_OFFSET(stack_top, THREAD_STACK_TOP);
CHECK_OFFSET(self, THREAD_SELF);
CHECK_OFFSET(has_signal, THREAD_HAS_SIGNAL);
CHECK_OFFSET(is_unarmed, THREAD_IS_UNARMED);
CHECK_OFFSET(xmm, THREAD_XMM);
_Static_assert(sizeof(struct engine_thread) <= THREAD_PROBE_OFFSET, "the probe's part follows");

struct engine_thread *_Atomic threads;

static struct engine_thread *take_record(void)
{
    THREADS_EACH (thread)
        if (thread->is_free)
            return thread;
    char *memory =
        engine_allocate(BELOW_RECORD_BYTES + THREAD_PROBE_OFFSET + engine.probe->thread_bytes);
    if (!private_fill(memory, BELOW_RECORD_BYTES + THREAD_PROBE_OFFSET + PAGE_BYTES))
        engine_run_out();
    RAW_SYSCALL(mprotect, (long)memory, PAGE_BYTES, PROT_NONE);
    struct engine_thread *thread = (struct engine_thread *)(memory + BELOW_RECORD_BYTES);
    thread->older = threads;
    threads = thread;
    return thread;
}

struct engine_thread *thread_create(const struct engine_thread *parent)
{
    struct engine_thread *thread = take_record();
    memset(thread, 0, offsetof(struct engine_thread, is_free));
    thread->is_free = false;
    thread->self = thread;
    thread->lean_stack_top = (void *)((char *)thread - SIGNAL_STACK_BYTES);
    thread->stack_top = (uintptr_t)thread->lean_stack_top - LEAN_STACK_BYTES;
    thread->switch_enter = (uintptr_t)switch_enter;
    thread->signal_stack.ss_flags = SS_DISABLE;
    if (engine.probe->call_stack)
        call_stack_reset(thread);
    if (parent) {
        memcpy(thread->registers, parent->registers, sizeof thread->registers);
        memcpy(thread->xmm, parent->xmm, sizeof thread->xmm);
        thread->rflags = parent->rflags;
        thread->rip = parent->rip;
        thread->gs_base = parent->gs_base;
        thread->actions = parent->actions;
        thread->filters = parent->filters;
        thread->filters_in_kernel = parent->filters_in_kernel;
    }
    return thread;
}

void thread_adopt(struct engine_thread *thread)
{
    thread_set_gs_base((uintptr_t)thread);
    thread->tid = RAW_SYSCALL(gettid, 0);
    stack_t stack = {.ss_sp = thread->lean_stack_top, .ss_size = SIGNAL_STACK_BYTES};
    RAW_SYSCALL(sigaltstack, (long)&stack);
}

void thread_return(struct engine_thread *thread, uint64_t value)
{
    thread->registers[RAX] = value;
    thread->rip = *(const uint64_t *)thread->registers[RSP];
    thread->registers[RSP] += 8;
    writes_tell_registers(thread, (struct register_write){WRITE_BY_ENGINE, 1 << RAX | 1 << RSP,
                                                          .old_rsp = thread->registers[RSP] - 8});
}

void thread_unwind_frame(const struct engine_thread *thread, struct unwind_frame *out)
{
    *out = (struct unwind_frame){.interrupted = true};
    dwarf_registers_from_machine(out->registers, thread->registers, thread->rip);
}

/* For a thread that a fault would kill, since the kernel has its signal blocked. */
static bool copy_by_kernel(long number, const void *own, uint64_t address, size_t bytes)
{
    struct iovec local = {(void *)own, bytes}, remote = {(void *)address, bytes};
    return raw_syscall6(number, (const long[6]){RAW_SYSCALL(gettid, 0), (long)&local, 1,
                                                (long)&remote, 1}) == (long)bytes;
}

bool program_read(void *to, uint64_t address, size_t bytes)
{
    if (unlikely(thread_current()->mask.left_pending))
        return copy_by_kernel(SYS_process_vm_readv, to, address, bytes);
    return switch_copy(to, (const void *)address, bytes);
}

bool program_write_untold(uint64_t address, const void *from, size_t bytes)
{
    if (unlikely(thread_current()->mask.left_pending))
        return copy_by_kernel(SYS_process_vm_writev, from, address, bytes);
    return switch_copy((void *)address, from, bytes);
}

bool program_write(uint64_t address, const void *from, size_t bytes)
{
    if (!program_write_untold(address, from, bytes))
        return false;
    writes_tell_memory(address, bytes, WRITE_BY_ENGINE);
    return true;
}

bool program_read_text(char *to, uint64_t address, size_t capacity)
{
    for (size_t done = 0; done < capacity;) {
        size_t end = min_u64(capacity, done + 256 - (address + done) % 256);
        if (!program_read(to + done, address + done, end - done))
            return false;
        while (done < end)
            if (!to[done++])
                return true;
    }
    return false;
}
