#include "engine/linux/clone.h"

#include <errno.h>
#include <linux/sched.h>
#include <string.h>

#include "base/syscall.h"
#include "engine/cache/dispatch.h"
#include "engine/engine.h"
#include "engine/linux/exec.h"
#include "engine/linux/signals.h"
#include "engine/linux/space.h"
#include "engine/services/stops.h"
#include "engine/services/writes.h"
#include "engine/x86/switch.h"

/** Any of the four calls, as clone or clone3. */
struct clone_request {
    struct system_call call;
    struct clone_args arguments; /* for clone, only the flags and where IDs go */
    uint64_t sp;                 /* the child's, or 0 for the parent's */
    uint64_t mask;
};

static long read_request(struct clone_request *request)
{
    struct system_call *call = &request->call;
    if (call->number == SYS_fork || call->number == SYS_vfork) {
        long flags = SIGCHLD | (call->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0);
        *call = (struct system_call){.number = SYS_clone, .arguments = {flags}};
    }
    if (call->number == SYS_clone) {
        request->arguments.flags = (uint32_t)call->arguments[0];
        request->arguments.parent_tid = request->arguments.pidfd = call->arguments[2];
        request->arguments.child_tid = call->arguments[3];
        request->sp = call->arguments[1];
        return 0;
    }
    uint64_t bytes = call->arguments[1];
    if (bytes < CLONE_ARGS_SIZE_VER0)
        return -EINVAL;
    call->arguments[1] = min_u64(bytes, sizeof request->arguments);
    if (!program_read(&request->arguments, call->arguments[0], call->arguments[1]))
        return -EFAULT;
    call->arguments[0] = (long)&request->arguments;
    request->sp = request->arguments.stack + request->arguments.stack_size;
    return !request->arguments.stack == !request->arguments.stack_size ? 0 : -EINVAL;
}

/* The kernel starts the child on the engine's stack, or with 0 on a copy of this one. */
static void set_kernel_stack(struct clone_request *request, uint64_t top)
{
    request->arguments.stack_size = top ? PAGE_BYTES : 0;
    request->arguments.stack = top - request->arguments.stack_size;
    if (request->call.number == SYS_clone)
        request->call.arguments[1] = top;
}

static void clear_handlers(struct engine_thread *thread)
{
    for (int number = 1; number <= SIGNAL_MAX; number++)
        if (thread->actions[number].handler != HANDLER_IGNORE)
            signals_set_action(thread, number, (struct signal_action){0});
}

static void destroy(struct engine_thread *thread)
{
    engine_lock();
    PROBE_TELL(thread_destroyed, thread);
    engine_unlock();
}

static void forget_other_threads(struct engine_thread *thread)
{
    THREADS_EACH (other) {
        if (other != thread) {
            cache_leave(other);
            other->is_free = true;
        }
    }
    thread->tid = RAW_SYSCALL(gettid, 0);
    thread->is_guest = false;
    signals_after_fork(thread);
    stops_after_fork();
}

static long fork_process(struct engine_thread *thread, struct clone_request *request)
{
    uint64_t old_rsp = thread->registers[RSP];
    set_kernel_stack(request, 0);
    engine_lock();
    PROBE_TELL(before_fork);
    space_lock();
    long result = raw_syscall6(request->call.number, request->call.arguments);
    space_unlock();
    if (result == 0) {
        forget_other_threads(thread);
        thread->registers[RSP] = request->sp ? request->sp : thread->registers[RSP];
        if (request->arguments.flags & CLONE_CLEAR_SIGHAND)
            clear_handlers(thread);
    }
    PROBE_TELL(after_fork, thread, result);
    engine_unlock();
    if (thread->registers[RSP] != old_rsp)
        writes_tell_registers(
            thread, (struct register_write){WRITE_BY_SYSTEM_CALL, 1 << RSP, .old_rsp = old_rsp});
    return result;
}

static void start_child(struct engine_thread *thread)
{
    thread_adopt(thread);
    if (thread->clears_handlers)
        clear_handlers(thread);
    signal_mask_set(thread->start_mask);
    PROBE_TELL(thread_started, thread);
    writes_tell_registers(thread, writes_of_all_registers(WRITE_BY_START, 0));
    dispatch_resume(thread, ARRIVAL_PLAIN);
}

static struct engine_thread *create_child(struct engine_thread *thread,
                                          const struct clone_request *request)
{
    uint64_t flags = request->arguments.flags;
    engine_lock();
    struct engine_thread *child = thread_create(thread);
    child->registers[RAX] = 0;
    child->registers[RSP] = request->sp ? request->sp : thread->registers[RSP];
    child->start_mask = request->mask;
    child->is_guest = thread->is_guest || !(flags & CLONE_THREAD);
    child->clears_handlers = flags & CLONE_CLEAR_SIGHAND;
    if (!(flags & CLONE_SIGHAND))
        child->actions = memcpy(child->own_actions, thread->actions, sizeof child->own_actions);
    if (flags & CLONE_VFORK)
        child->signal_stack = thread->signal_stack;
    PROBE_TELL(thread_created, child, thread);
    engine_unlock();
    return child;
}

static long share_memory(struct engine_thread *thread, struct clone_request *request)
{
    struct engine_thread *child = create_child(thread, request);
    bool waits = child->is_guest && (request->arguments.flags & CLONE_VFORK);
    set_kernel_stack(request, child->stack_top);
    signal_mask_block_all();
    if (waits)
        stops_begin_rest(thread, true);
    long result = switch_clone(request->call.number, request->call.arguments, child, start_child);
    signal_mask_set(request->mask);
    if (waits)
        stops_end_rest(thread);
    if (result < 0 || waits) {
        cache_leave(child);
        exec_release(child);
        destroy(child);
        child->is_free = true;
    }
    return result;
}

static void tell_of_ids(const struct clone_args *arguments)
{
    if (arguments->flags & CLONE_PARENT_SETTID)
        writes_tell_memory(arguments->parent_tid, sizeof(int), WRITE_BY_ENGINE);
    if (arguments->flags & CLONE_CHILD_SETTID)
        writes_tell_memory(arguments->child_tid, sizeof(int), WRITE_BY_ENGINE);
    if (arguments->flags & CLONE_PIDFD)
        writes_tell_memory(arguments->pidfd, sizeof(int), WRITE_BY_ENGINE);
}

long clone_call(struct engine_thread *thread, struct system_call call)
{
    struct clone_request request = {.call = call};
    long result = read_request(&request);
    if (result < 0)
        return result;
    if (!signal_mask_close(&request.mask))
        return SYSTEM_CALL_RESTART;
    tell_of_ids(&request.arguments);
    if (request.arguments.flags & CLONE_VM)
        return share_memory(thread, &request);
    result = fork_process(thread, &request);
    signal_mask_set(request.mask);
    return result;
}

static bool is_last(struct engine_thread *thread)
{
    engine_lock();
    thread->is_leaving = true;
    const struct engine_thread *other = threads;
    while (other && (other->is_free || other->is_leaving || other->is_guest))
        other = other->older;
    engine_unlock();
    return !other;
}

void clone_exit_unless_last(struct engine_thread *thread, long status)
{
    if (thread->is_guest || is_last(thread))
        return;
    destroy(thread);
    signal_mask_block_all();
    switch_exit(&thread->is_free, status);
}

long clone_exit(struct engine_thread *thread, const struct system_call *call)
{
    uint64_t mask;
    if (!signal_mask_close(&mask))
        return SYSTEM_CALL_RESTART;
    if (call->number == SYS_exit)
        clone_exit_unless_last(thread, call->arguments[0]);
    if (!thread->is_guest)
        PROBE_TELL(ending, thread,
                   &(struct engine_ending){.status = (int)call->arguments[0] & 0xff});
    return raw_syscall6(call->number, call->arguments);
}
