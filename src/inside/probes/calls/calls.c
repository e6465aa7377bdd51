#include "probes/calls/calls.h"

#include <fcntl.h>

#include "base/syscall.h"
#include "engine/message.h"
#include "probes/calls/calls_code.h"
#include "probes/calls/calls_collection.h"
#include "probes/calls/calls_extras.h"
#include "probes/calls/calls_file.h"
#include "probes/calls/calls_modules.h"
#include "probes/calls/calls_stack.h"
#include "probes/common.h"

bool calls_start_counting(const struct probe_start *how)
{
    if (!calls_file_open())
        return false;
    calls_collection_start();
    process_publish(how->executed_as);
    return true;
}

static bool start(const struct probe_start *how)
{
    return probe_open(PROBE_CALLS, how) && calls_start_counting(how);
}

static void attach(struct engine_thread *thread)
{
    calls_file_attach(thread);
    struct cost_area *area = thread_probe_area(thread);
    area->clock += !area->thread_count;
    if (!area->thread_count)
        area->recent.words[0] = PACKED_START;
}

static void thread_created(struct engine_thread *thread, struct engine_thread *parent)
{
    (void)parent;
    attach(thread);
    calls_thread(thread)->site = COST_ROOT_SITE;
    calls_thread(thread)->has_jumped = false;
    calls_collection_thread_created(thread);
}

static void read_name(struct engine_thread *thread)
{
    struct message path = {0};
    message_add(&path, "/proc/self/task/");
    message_add_number(&path, thread->tid, 10);
    message_add(&path, "/comm");
    char *name = ((struct cost_area *)thread_probe_area(thread))->name;
    long fd = RAW_SYSCALL(open, (long)path.text, O_RDONLY | O_CLOEXEC);
    long length = RAW_SYSCALL(read, fd, (long)name, sizeof((struct cost_area *)0)->name);
    RAW_SYSCALL(close, fd);
    if (length > 0)
        name[length - 1] = 0;
}

static void thread_started(struct engine_thread *thread)
{
    struct cost_area *area = thread_probe_area(thread);
    area->tid = area->thread_count++ ? 0 : thread->tid;
    read_name(thread);
}

static void thread_destroyed(struct engine_thread *thread)
{
    call_stack_close_all(thread);
    read_name(thread);
    calls_file_detach(calls_thread(thread)->area);
}

/* The child counts from nothing, within the calls that it has inherited. */
static void after_fork(struct engine_thread *thread, long result)
{
    if (result == 0) {
        calls_stack_detach(thread);
        calls_file_reopen(process_reopen(NULL));
        attach(thread);
        calls_stack_attach(thread);
        thread_started(thread);
    }
    probe_finish_fork(result);
}

static uint64_t signal_entered(struct engine_thread *thread)
{
    uint32_t site = calls_thread(thread)->site;
    calls_thread(thread)->site = COST_ROOT_SITE;
    return (uint64_t)calls_thread(thread)->has_jumped << 32 | site;
}

static void signal_returned(struct engine_thread *thread, uint64_t word)
{
    uint32_t site = word;
    calls_thread(thread)->has_jumped = word >> 32 & 1;
    calls_thread(thread)->site = site && site < calls_geometry.slots_end ? site : COST_ROOT_SITE;
}

static void ending(struct engine_thread *thread, const struct engine_ending *how)
{
    calls_collection_end(thread);
    for (struct engine_thread *other = threads; other; other = other->older)
        if (!other->is_free)
            read_name(other);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    probe_end(thread, how, &frame);
}

const struct probe calls_probe = {
    .thread_bytes = COST_AREA_BYTES,
    .call_stack = &calls_stack_client,
    .counter_offset = offsetof(struct cost_area, clock),
    .start = start,
    .begin_block = calls_begin_block,
    .ran = calls_ran,
    .before_instruction = calls_before_instruction,
    .after_instruction = calls_after_instruction,
    .enters_function = calls_enters_function,
    .module_loaded = calls_module_loaded,
    .thread_created = thread_created,
    .thread_destroyed = thread_destroyed,
    .before_fork = process_expect_child,
    .after_fork = after_fork,
    .thread_started = thread_started,
    .abandoned = calls_abandoned,
    .client_request = calls_collection_serve,
    .before_system_call = calls_extras_before_system_call,
    .after_system_call = calls_extras_after_system_call,
    .signal_entered = signal_entered,
    .signal_returned = signal_returned,
    .replace_page = calls_file_replace_page,
    .before_exec = probe_before_exec,
    .exec_failed = probe_exec_failed,
    .warn = process_warn,
    .ending = ending,
};
