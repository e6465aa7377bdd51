/* Each thread's entry in the manifest, found by its thread pointer. */
#include "agent/agent.h"

#include <string.h>

#include "base/syscall.h"
#include "process/threads.h"

enum {
    LARGEST_STACK_BYTES = 256 << 20
};

struct agent_thread *agent_thread_find(void)
{
    uint64_t own = agent_thread_pointer();
    struct agent_thread *first = &agent_manifest->threads[agent_thread_place(own)];
    for (struct agent_thread *entry = first; entry < first + AGENT_THREAD_PROBES; entry++) {
        uint64_t present = entry->thread_pointer;
        if (!present)
            atomic_compare_exchange_strong(&entry->thread_pointer, &present, own);
        if (!present || present == own)
            return entry;
    }
    ledger_writer_stop(&process.ledger, ENOMEM);
    return NULL;
}

/* The compiler calls this for the sampler's thread-local variables, with a module and an offset. */
void *agent_thread_local(const uint64_t index[2]) __asm__("__tls_get_addr");
void *agent_thread_local(const uint64_t index[2])
{
    static _Alignas(AGENT_LOCAL_BYTES) uint8_t spare[AGENT_LOCAL_BYTES];
    struct agent_thread *self = agent_thread_find();
    return (self ? (uint8_t *)self->locals : spare) + index[1];
}

/* The C library puts a thread's control block at the top of its stack, but not the first one's. */
static uint64_t stack_top(void)
{
    uint64_t depth = agent_manifest->main_stack_top - (uintptr_t)__builtin_frame_address(0);
    bool is_first = depth < LARGEST_STACK_BYTES && RAW_SYSCALL(gettid, 0) == process.pid;
    return is_first ? agent_manifest->main_stack_top : agent_thread_pointer();
}

bool agent_thread_prepare(struct agent_thread *self)
{
    struct process_thread *record = self->record;
    pid_t tid = agent_thread_id(agent_thread_pointer());
    if (record && record->tid == tid)
        return true;
    /* The child of a vfork has its parent's control block, and must not take a record for it. */
    if (RAW_SYSCALL(gettid, 0) != tid)
        return false;
    memset(self->locals, 0, sizeof self->locals);
    self->record = record = process_thread_take(stack_top(), false);
    if (!record)
        return false;
    struct ledger_thread *described = &process.ledger.threads[record->index];
    described->thread_pointer = agent_thread_pointer();
    /* dowse has put there the ID that the process has in dowse's PID namespace. */
    if (tid == process.pid)
        described->tid = process.ledger.header->pid;
    return true;
}
