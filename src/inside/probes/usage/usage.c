#include "probes/usage/usage.h"

#include "engine/linux/buffers.h"
#include "probes/heap/own_memory.h"
#include "probes/heap/redirect.h"
#include "probes/heap/routines.h"
#include "probes/usage/usage_code.h"
#include "probes/usage/usage_counts.h"
#include "probes/usage/usage_events.h"

struct usage_options usage_options;

/* As with glibc, a pointer just past a block is not one to the next. */
static const struct allocator_client client = {.bytes_after = 8,
                                               .follows_blocks = true,
                                               .allocated = usage_counts_allocated,
                                               .released = usage_counts_released,
                                               .resized = usage_counts_resized,
                                               .refused = allocator_warn_of_refusal};

static bool start(const struct probe_start *how)
{
    if (!heap_start(PROBE_USAGE, how,
                    (struct slots_client){.on_new_chunks = usage_counts_add_chunks}) ||
        !usage_counts_start())
        return false;
    allocator_start(&client);
    routine_settings.counts_usage = true;
    usage_options = process.ledger.control->usage;
    routine_settings.counts_copies =
        usage_options.counts_copies || usage_options.subject == USAGE_OF_COPIES;
    process_publish(how->executed_as);
    return true;
}

static void on_routine(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const uint64_t *r = thread->registers;
    enum routine_event event = (uint32_t)r[RDI];
    if (likely(r[RDX]))
        usage_counts_touch_both(thread, r[RCX], range_at(r[RSI], r[RDX]),
                                event == ROUTINE_WRITE || event == ROUTINE_COPY, r[R8] - 1);
    if (unlikely(routine_settings.counts_copies) && event == ROUTINE_COPY)
        usage_events_count_copy(thread, r[RDX]);
}

static void module_loaded(struct engine_module *module)
{
    heap_module_loaded(module);
    redirect_module_loaded(module, on_routine);
}

static void thread_created(struct engine_thread *thread, struct engine_thread *parent)
{
    (void)thread, (void)parent;
    usage_counts_wake_all();
}

static void thread_started(struct engine_thread *thread)
{
    heap_thread_started(thread);
    usage_counts_attach(thread);
}

static void after_fork(struct engine_thread *thread, long result)
{
    heap_after_fork(thread, result);
    if (result == 0)
        usage_counts_restart(thread);
    probe_finish_fork(result);
}

static void before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    own_memory_before_system_call(thread, call);
    usage_counts_share_clock(thread);
}

static void memory_written(struct engine_thread *thread, struct range bytes, enum write_cause cause)
{
    if (cause != WRITE_BY_SYSTEM_CALL)
        return;
    usage_counts_share_clock(thread);
    usage_counts_touch(thread, bytes, true, thread->rip - 1);
}

static void count_read(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    usage_counts_touch(thread, buffer->bytes, false, thread->rip - 1);
}

static void after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    usage_counts_share_clock(thread);
    own_memory_after_system_call(thread, call);
    buffers_each_read(thread, call, count_read);
}

static void ending(struct engine_thread *thread, const struct engine_ending *how)
{
    usage_counts_share_clock(thread);
    heap_ending(thread, how);
}

const struct probe usage_probe = {
    .thread_bytes = sizeof(struct usage_thread),
    .register_count = 3,
    .counter_offset = offsetof(struct usage_thread, clock),
    .start = start,
    .begin_block = usage_code_begin_block,
    .before_instruction = usage_code_before_instruction,
    .ran = usage_code_ran,
    .abandoned = usage_code_abandoned,
    .module_loaded = module_loaded,
    .module_unloaded = heap_module_unloaded,
    .before_fork = heap_before_fork,
    .after_fork = after_fork,
    .thread_created = thread_created,
    .thread_started = thread_started,
    .before_system_call = before_system_call,
    .after_system_call = after_system_call,
    .memory_written = memory_written,
    .client_request = usage_events_serve,
    .before_exec = probe_before_exec,
    .exec_failed = probe_exec_failed,
    .warn = process_warn,
    .ending = ending,
};
