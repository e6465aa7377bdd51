#include "probes/massif/massif.h"

#include "engine/code/ops.h"
#include "probes/massif/massif_blocks.h"
#include "probes/massif/massif_course.h"
#include "probes/massif/massif_pages.h"
#include "probes/massif/massif_stacks.h"
#include "probes/requests/core.h"

struct massif_options massif_options;

/* What the engine has mapped before the program runs: the executable and its loader. */
static struct {
    struct range pages[2];
    unsigned count;
    bool is_over;
} loading;

static void add_chunks(struct range chunks, uint64_t slot_bytes)
{
    (void)chunks, (void)slot_bytes;
}

static bool start(const struct probe_start *how)
{
    if (!heap_start(PROBE_MASSIF, how, (struct slots_client){.on_new_chunks = add_chunks}))
        return false;
    massif_options = process.ledger.control->massif;
    massif_options.most_moments = min_u64(massif_options.most_moments, MASSIF_MOMENTS_MAX);
    process.ledger.header->massif.needs_no_allocator =
        massif_options.counts_pages || !massif_options.counts_heap;
    allocator_start(&massif_blocks_client);
    massif_course_start();
    process_publish(how->executed_as);
    return true;
}

static void ran(struct ops *ops, uint64_t note, unsigned count)
{
    (void)note;
    if (massif_options.unit != MASSIF_BYTES)
        ops_put(ops, OPS_ADD, op_counter(), op_constant(count));
}

static void abandoned(struct engine_thread *thread, struct abandonment how)
{
    struct massif_thread *own = massif_thread(thread);
    if (massif_options.unit != MASSIF_BYTES)
        own->clock = max_u64(own->clock + how.done - how.counted, own->told_clock);
}

static void stack_moved(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    if (massif_options.counts_stacks)
        massif_stacks_moved(ops, plan, index);
}

static void registers_written(struct engine_thread *thread, const struct register_write *write)
{
    if (massif_options.counts_stacks)
        massif_stacks_registers_written(thread, write);
}

/* Where pages are counted, the program keeps its own allocator, which is what maps them. */
static void module_loaded(struct engine_module *module)
{
    if (!massif_options.counts_pages) {
        heap_module_loaded(module);
    } else if (!module->is_engine) {
        probe_module_loaded(module);
        struct range memory = module->tables.memory;
        if (!loading.is_over && module->path[0] == '/' &&
            loading.count < ARRAY_COUNT(loading.pages))
            loading.pages[loading.count++] = (struct range){align_down(memory.start, PAGE_BYTES),
                                                            align_up(memory.end, PAGE_BYTES)};
    }
}

static void thread_started(struct engine_thread *thread)
{
    struct massif_thread *own = massif_thread(thread);
    heap_thread_started(thread);
    own->home = own_stack_at(own->heap.stack_top);
    own->stack_base = own->home_base = thread->registers[RSP];
    massif_course_enter(thread);
    if (!loading.is_over && !massif_options.counts_pages)
        massif_course_note();
    massif_course_leave(thread);
    for (unsigned i = 0; !loading.is_over && i < loading.count; i++)
        massif_pages_add(thread, loading.pages[i]);
    loading.is_over = true;
}

static void memory_written(struct engine_thread *thread, struct range bytes, enum write_cause cause)
{
    if (cause == WRITE_BY_START && massif_options.counts_pages)
        massif_pages_add(thread, (struct range){align_down(bytes.start, PAGE_BYTES),
                                                align_up(bytes.end, PAGE_BYTES)});
}

static void forget_stack(struct engine_thread *thread)
{
    struct massif_thread *own = massif_thread(thread);
    massif_course_catch_up(own, max_u64(own->clock, own->told_clock), own->stack_base);
}

static void thread_destroyed(struct engine_thread *thread)
{
    massif_course_lock();
    forget_stack(thread);
    massif_course_unlock();
}

static void before_fork(void)
{
    heap_before_fork();
    massif_course_lock();
}

static void after_fork(struct engine_thread *thread, long result)
{
    THREADS_EACH (other)
        if (result == 0 && other != thread)
            forget_stack(other);
    massif_course_unlock();
    heap_after_fork(thread, result);
    probe_finish_fork(result);
}

/* A thread that waits in the kernel has then told of all its instructions and of its stack. */
static void before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    massif_course_enter(thread);
    massif_course_leave(thread);
    if (massif_options.counts_pages)
        massif_pages_before_system_call(thread, call);
}

static void after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (massif_options.counts_pages)
        massif_pages_after_system_call(thread, call);
}

static void client_request(struct engine_thread *thread, struct client_request *request)
{
    const uint64_t *words = request->arguments;
    bool resizes = request->number == REQUEST_RESIZEINPLACE_BLOCK;
    if (resizes || request->number == REQUEST_FREELIKE_BLOCK)
        massif_blocks_remove_own(thread, words[0]);
    if ((resizes || request->number == REQUEST_MALLOCLIKE_BLOCK) && words[0])
        massif_blocks_add_own(thread, range_at(words[0], words[resizes ? 2 : 1]));
    if (request->number == REQUEST_VALGRIND_REPLACES_MALLOC)
        request->answer = !massif_options.counts_pages;
    else
        core_requests_serve(thread, request);
}

static void ending(struct engine_thread *thread, const struct engine_ending *how)
{
    massif_course_lock();
    if (!thread->is_guest)
        massif_course_publish();
    massif_course_unlock();
    heap_ending(thread, how);
}

const struct probe massif_probe = {
    .thread_bytes = sizeof(struct massif_thread),
    .counter_offset = offsetof(struct massif_thread, clock),
    .start = start,
    .stack_moved = stack_moved,
    .ran = ran,
    .abandoned = abandoned,
    .module_loaded = module_loaded,
    .module_unloaded = heap_module_unloaded,
    .thread_started = thread_started,
    .thread_destroyed = thread_destroyed,
    .before_fork = before_fork,
    .after_fork = after_fork,
    .before_system_call = before_system_call,
    .after_system_call = after_system_call,
    .memory_written = memory_written,
    .registers_written = registers_written,
    .client_request = client_request,
    .before_exec = probe_before_exec,
    .exec_failed = probe_exec_failed,
    .warn = process_warn,
    .ending = ending,
};
