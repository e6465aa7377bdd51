#include "probes/debug/debug.h"

#include <string.h>

#include "base/syscall.h"
#include "engine/code/ops.h"
#include "engine/engine.h"
#include "engine/services/stops.h"
#include "probes/debug/registers.h"
#include "probes/debug/session.h"
#include "probes/debug/steer.h"
#include "probes/debug/watches.h"
#include "probes/heap/heap.h"

/** Calls a member of the probe that this one is built on, if it has that one. */
#define TELL_INNER(member, ...) \
    (debugging.inner->member ? debugging.inner->member(__VA_ARGS__) : (void)0)

struct debugging debugging;

bool debug_is_repeating(const struct engine_thread *thread)
{
    return thread->debug && thread->debug->is_repeating;
}

void debug_note_error(struct engine_thread *thread, uint32_t number, uint32_t shown_number)
{
    if (!thread->debug || thread->is_guest || !shown_number)
        return;
    if (session_is_on() || (session_is_possible() && shown_number >= debugging.desk->first_error))
        thread->debug->error = number;
}

void debug_after_error(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    if (!own || !own->error || (!thread->in_cache && !own->is_before_call))
        return;
    if (engine.lock_owner == (uintptr_t)thread || own->is_in_request) {
        steering_call(thread);
        return;
    }
    if (own->is_before_call)
        thread->rip -= SYSTEM_CALL_BYTES;
    own->repeated = thread_place_of(thread);
    own->runs_alone = false;
    heap_leave(heap_thread(thread));
    steering_abandon();
}

static void before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    watches_before_instruction(ops, &plan->instructions[index]);
    TELL_INNER(before_instruction, ops, plan, index);
}

static void thread_created(struct engine_thread *thread, struct engine_thread *parent)
{
    static uint64_t serial;
    struct debug_thread *own = thread->debug ?: engine_allocate(sizeof *own);
    memset(own, 0, offsetof(struct debug_thread, shown));
    own->serial = ++serial;
    own->action = thread->is_guest ? THREAD_RUNS : debugging.new_action;
    thread->debug = own;
    TELL_INNER(thread_created, thread, parent);
}

/* The debugger would wait for ever for the end of a step, or for threads that are all held. */
static void thread_destroyed(struct engine_thread *thread)
{
    bool is_last_to_run = debugging.is_attached && !thread->is_guest;
    THREADS_EACH (other)
        if (other != thread && stops_includes(other) && other->debug->action != THREAD_IS_HELD)
            is_last_to_run = false;
    if (is_last_to_run && thread->debug->action != THREAD_IS_HELD)
        debugging.desk->wants_stop = true;
    TELL_INNER(thread_destroyed, thread);
}

static void after_fork(struct engine_thread *thread, long result)
{
    TELL_INNER(after_fork, thread, result);
    if (result != 0)
        return;
    session_end();
    debugging.has_leader = false;
    debugging.pid = RAW_SYSCALL(getpid, 0);
}

/* Nobody can ask a thread for its vector registers while it waits in the kernel. */
static void before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    struct debug_thread *own = thread->debug;
    own->is_before_call = true;
    TELL_INNER(before_system_call, thread, call);
    own->is_before_call = false;
    registers_save(thread, &own->shown);
    own->shown.rip -= SYSTEM_CALL_BYTES;
    own->presence = THREAD_IS_IN_CALL;
}

static void memory_written(struct engine_thread *thread, struct range bytes, enum write_cause cause)
{
    TELL_INNER(memory_written, thread, bytes, cause);
    if (cause == WRITE_BY_SYSTEM_CALL && watches_note(thread->debug, bytes, DEBUG_WRITES))
        thread->debug->hit.has_happened = true;
}

/* A request has effects before its errors are reported, and so must not be made again. */
static void client_request(struct engine_thread *thread, struct client_request *request)
{
    thread->debug->is_in_request = true;
    TELL_INNER(client_request, thread, request);
    thread->debug->is_in_request = false;
}

static void faulted(struct engine_thread *thread, const siginfo_t *info, bool is_fatal)
{
    if (!thread->debug->has_told_fault)
        TELL_INNER(faulted, thread, info, is_fatal);
}

static bool is_owner(void)
{
    return !thread_current()->is_guest && session_is_on();
}

static bool before_exec(int folder, const char *path, struct probe_exec *out)
{
    if (is_owner())
        debugging.desk->is_executing = true;
    return debugging.inner->before_exec(folder, path, out);
}

static void exec_failed(const struct probe_exec *exec)
{
    if (is_owner())
        debugging.desk->is_executing = false;
    TELL_INNER(exec_failed, exec);
}

static void ending(struct engine_thread *thread, const struct engine_ending *how)
{
    if (is_owner()) {
        debugging.desk->ending_signal = how->signal;
        debugging.desk->ending_status = how->status;
        debugging.desk->has_ended = true;
    }
    TELL_INNER(ending, thread, how);
}

void debug_start(void)
{
    static struct probe probe;
    struct debug_desk *desk = debugging.desk = debug_desk_of(process.ledger.control);
    debugging.inner = engine.probe;
    debugging.pid = RAW_SYSCALL(getpid, 0);
    debugging.is_attached = desk->owner == debugging.pid && desk->is_executing;
    if (debugging.is_attached)
        debugging.first_cause = DEBUG_EXEC;
    else if (atomic_exchange(&desk->stops_at_start, false))
        debugging.first_cause = DEBUG_START;
    memcpy(&probe, engine.probe, sizeof probe);
    probe.steer = steer_thread;
    probe.before_instruction = before_instruction;
    probe.thread_created = thread_created;
    probe.thread_destroyed = thread_destroyed;
    probe.after_fork = after_fork;
    probe.before_system_call = before_system_call;
    probe.memory_written = memory_written;
    probe.client_request = client_request;
    probe.faulted = faulted;
    probe.before_exec = before_exec;
    probe.exec_failed = exec_failed;
    probe.ending = ending;
    engine.probe = &probe;
}
