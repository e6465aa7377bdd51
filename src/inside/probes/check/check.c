#include "probes/check/check.h"

#include <errno.h>
#include <string.h>

#include "base/syscall.h"
#include "engine/cache/cache.h"
#include "engine/linux/buffers.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"
#include "probes/bounds/bounds.h"
#include "probes/check/check_code.h"
#include "probes/check/check_defences.h"
#include "probes/check/check_descriptors.h"
#include "probes/check/check_errors.h"
#include "probes/check/check_faults.h"
#include "probes/check/check_pools.h"
#include "probes/check/check_requests.h"
#include "probes/check/shadow.h"
#include "probes/debug/debug.h"
#include "probes/heap/allocator.h"
#include "probes/heap/own_memory.h"
#include "probes/heap/redirect.h"
#include "probes/heap/routines.h"
#include "probes/undefined/frames.h"
#include "probes/undefined/library.h"
#include "probes/undefined/undefined.h"

enum {
    SHADOW_WORD_BYTES = 64, /* that one word of the shadow stands for */
    MOST_MARKED_WORDS = 32,
    SHED_BYTES = 32 << 10, /* the least stretch of free slots that is worth a system call */
    QUARANTINE_SHARE = 32  /* of a tight limit */
};

struct check_options check_options;

static struct allocator_client client;

static long open_shadow(struct range memory)
{
    return shadow_open((struct range){memory.start, memory.end + PAGE_BYTES});
}

/* In small slots, all but the live blocks is forbidden. So is the way into the next chunk, and the
 * unused one before the first. */
static void forbid_new_chunks(struct range chunks, uint64_t slot_bytes)
{
    if (chunks.start == SLOTS_START + SLOTS_CHUNK_BYTES)
        chunks.start = SLOTS_START;
    if (slot_bytes > SLOTS_SMALL_BYTES_MAX)
        return;
    chunks.end += PAGE_BYTES;
    shadow_set(chunks, true);
    if (mirror_is_on)
        mirror_freshen(chunks);
}

static struct range bytes_of(const struct heap_block *block)
{
    return range_at(block->live.address, block->live.size_bytes);
}

/* Between two blocks lie two red zones. If they fill a word of the shadow, the word in which a
 * block ends can be stored whole, whatever other threads do to its neighbours. */
static inline void mark_small_block(struct range bytes, bool is_forbidden)
{
    uint64_t size = range_size(bytes);
    if (unlikely(2 * check_options.red_zone_bytes < SHADOW_WORD_BYTES || bytes.start % 8 ||
                 size > MOST_MARKED_WORDS * SHADOW_WORD_BYTES)) {
        shadow_set(bytes, is_forbidden);
        return;
    }
    shadow_word *word = (shadow_word *)shadow_of(bytes.start);
    for (; size > SHADOW_WORD_BYTES; size -= SHADOW_WORD_BYTES)
        *word++ = is_forbidden ? UINT64_MAX : 0;
    if (likely(size))
        *word = is_forbidden ? UINT64_MAX : (UINT64_MAX - 1) << (size - 1);
}

static void allocated(struct engine_thread *thread, const struct heap_block *block)
{
    prefetch(shadow_of(heap_thread(thread)->slots.upcoming));
    struct range bytes = bytes_of(block);
    if (unlikely(check_options.fresh_fill) && !block->is_defined)
        memset((void *)(bytes.start + block->kept_bytes), check_options.fresh_fill - 1,
               range_size(bytes) - block->kept_bytes);
    if (mirror_is_on) {
        prefetch((void *)mirror_address(heap_thread(thread)->slots.upcoming + client.bytes_before));
        library_allocated(block);
    }
    if (likely(slot_is_small(block->slot))) {
        mark_small_block(bytes, false);
        return;
    }
    shadow_mark((struct range){block->slot.start, bytes.start}, true);
    shadow_mark((struct range){bytes.end, min_u64(block->slot.end, bytes.end + SLOTS_CHUNK_BYTES)},
                true);
    shadow_mark(bytes, false);
}

static void released(struct engine_thread *thread, const struct heap_block *block,
                     const char *releaser)
{
    struct check_thread *own = check_thread(thread);
    struct range bytes = bytes_of(block);
    if (unlikely(block->has_lost_tail))
        bytes.end = block->slot.start + SLOTS_HEAD_BYTES;
    if (unlikely(check_options.freed_fill) && slot_is_kept(block->slot))
        memset((void *)bytes.start, check_options.freed_fill - 1, range_size(bytes));
    if (mirror_is_on)
        library_released(thread, block, bytes);
    if (likely(slot_is_small(block->slot)))
        mark_small_block(bytes, true);
    else if (slot_is_kept(block->slot))
        shadow_mark(bytes, true);
    else
        slots_unmap(block->slot);
    quarantine_add(&own->door, block, releaser);
}

static void refused(struct engine_thread *thread, uint64_t address, const char *releaser)
{
    if (check_pools_release(thread, address, releaser))
        return;
    check_errors_report(
        thread, heap_caller_frame(thread),
        (struct mistake){MEMORY_INVALID_FREE, .address = address, .routine = releaser});
}

static void misused(struct engine_thread *thread, const struct heap_block *block,
                    const struct argument_fault *fault)
{
    bool is_zero = fault->detail == DETAIL_ZERO_SIZE;
    if (is_zero && !check_options.reports_zero_resize)
        return;
    check_errors_report(thread, heap_caller_frame(thread),
                        (struct mistake){block && !is_zero ? MEMORY_MISMATCH : MEMORY_BAD_ARGUMENT,
                                         .address = block ? block->live.address : 0,
                                         .routine = fault->routine, .parameter = fault->parameter,
                                         .detail = fault->detail, .argument = fault->argument,
                                         .block_alignment = fault->block_alignment});
}

void check_take_options(const struct check_options *options)
{
    check_options = *options;
    quarantine_bytes = min_u64(check_options.quarantine_bytes, footprint_room() / QUARANTINE_SHARE);
}

static bool start(const struct probe_start *how)
{
    client = (struct allocator_client){
        .allocated = allocated, .released = released, .refused = refused, .misused = misused};
    if (!heap_start(PROBE_CHECK, how, (struct slots_client){forbid_new_chunks, true, open_shadow}))
        return false;
    process.ledger.header->layout.own_table = shadow_init();
    check_take_options(&process.ledger.control->check);
    client.bytes_before = client.bytes_after = check_options.red_zone_bytes;
    client.wants_release_sites = true;
    if (check_options.finds_uninitialised) {
        undefined_start();
        client.called = library_called;
        client.moved = library_moved;
        client.makes_room = library_makes_room;
    }
    routine_settings.guarded_stack_bytes = check_options.checks_bounds ? ROUTINE_STACK_BYTES : 0;
    allocator_start(&client);
    if (check_options.stops_for_debugger)
        debug_start();
    process_publish(how->executed_as);
    return true;
}

static void report_in_routine(struct engine_thread *thread, struct mistake mistake)
{
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    mistake.routine = redirect_name(routine);
    check_errors_report(thread, frame, mistake);
}

static void check_for_routine(struct engine_thread *thread, struct range bytes,
                              enum memory_access access)
{
    bounds_check_alive(thread, bytes, access);
    uint64_t address = shadow_find(bytes);
    if (unlikely(address < bytes.end))
        report_in_routine(thread, (struct mistake){MEMORY_WILD, access, address,
                                                   .size_bytes = bytes.end - address,
                                                   .earlier_bytes = address - bytes.start});
}

static struct range bytes_from(uint64_t start, uint64_t count)
{
    return range_at(start, min_u64(count, UINT64_MAX - start));
}

/* A routine tells of its size more than once. The first time it has the size as it was given. */
static void report_negative_size(struct engine_thread *thread, bool will_tell_again)
{
    struct check_thread *own = check_thread(thread);
    if (!own->has_told_size)
        report_in_routine(thread, (struct mistake){MEMORY_BAD_ARGUMENT, .parameter = "size",
                                                   .detail = DETAIL_NEGATIVE_SIZE,
                                                   .argument = thread->registers[RDX]});
    own->has_told_size = will_tell_again;
}

static void on_routine(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const uint64_t *r = thread->registers;
    enum routine_event event = (uint32_t)r[RDI];
    struct range bytes = bytes_from(r[RSI], r[RDX]);
    if (unlikely((int64_t)r[RDX] < 0)) {
        report_negative_size(thread, event == ROUTINE_OVERLAP || event == ROUTINE_READ);
        return;
    }
    if (event == ROUTINE_OVERLAP) {
        report_in_routine(thread, (struct mistake){MEMORY_OVERLAP, .address = r[RSI],
                                                   .size_bytes = r[RDX], .source_address = r[RCX]});
        return;
    }
    if (event == ROUTINE_STACK_WRITE) {
        bounds_check_stack_write(thread, bytes, r[RCX]);
        return;
    }
    if (event == ROUTINE_COPY)
        check_for_routine(thread, bytes_from(r[RCX], r[RDX]), MEMORY_READ);
    if (event == ROUTINE_SCAN)
        bounds_check_alive(thread, bytes, MEMORY_READ);
    else
        check_for_routine(thread, bytes, event == ROUTINE_READ ? MEMORY_READ : MEMORY_WRITE);
    if (mirror_is_on)
        library_told(thread, event, bytes, r[RCX]);
}

static void module_loaded(struct engine_module *module)
{
    heap_module_loaded(module);
    check_defences_module_loaded(module);
    redirect_module_loaded(module, on_routine);
    bounds_module_loaded(module);
}

static void module_unloaded(struct engine_module *module)
{
    heap_module_unloaded(module);
    frames_forget();
    bounds_module_unloaded(module);
}

static void thread_started(struct engine_thread *thread)
{
    struct check_thread *own = check_thread(thread);
    heap_thread_started(thread);
    bounds_thread_started(thread);
    own->muted = 0;
    own->has_told_size = false;
    own->handled_fault = (struct fault_place){0};
    for (unsigned bytes = 1; bytes <= CHECK_MASKED_BYTES_MAX; bytes++)
        for (unsigned lead = 0; lead < 8; lead++)
            own->masks[bytes][lead] = ((UINT64_C(1) << bytes) - 1) << lead;
}

static void before_fork(void)
{
    heap_before_fork();
    mirror_lock();
}

static void after_fork(struct engine_thread *thread, long result)
{
    mirror_unlock();
    heap_after_fork(thread, result);
    if (result == 0) {
        check_errors_forget();
        check_pools_after_fork();
    }
    probe_finish_fork(result);
}

static void report_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer,
                          uint64_t bad_address)
{
    if (bad_address >= buffer->bytes.end)
        return;
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    check_errors_report(
        thread, frame,
        (struct mistake){MEMORY_WILD, buffer->is_written ? MEMORY_WRITE : MEMORY_READ, bad_address,
                         buffer->bytes.end - bad_address,
                         .earlier_bytes = bad_address - buffer->bytes.start,
                         .system_call = buffer->call, .parameter = buffer->parameter});
}

/* NULL is a mistake even if the call comes to succeed without touching it. */
static uint64_t first_bad_byte(const struct system_call_buffer *buffer)
{
    return buffer->bytes.start ? shadow_find(buffer->bytes) : 0;
}

static void check_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    report_buffer(thread, buffer, first_bad_byte(buffer));
}

static void check_offered(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    check_buffer(thread, buffer);
    bounds_check_buffer(thread, buffer);
}

static void before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (unlikely(call->number == SYS_exit))
        heap_thread_ending(thread);
    buffers_each_offered(thread, call, check_offered);
    undefined_make_way(thread, call);
    if (mirror_is_on)
        undefined_before_system_call(thread, call);
    own_memory_before_system_call(thread, call);
    if (check_options.descriptors)
        check_descriptors_before(thread, call);
}

static void check_is_mapped(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    uint64_t address = buffer->bytes.start;
    if (first_bad_byte(buffer) < buffer->bytes.end)
        return;
    for (char byte; address < buffer->bytes.end && program_read(&byte, address, 1);)
        address = align_down(address, PAGE_BYTES) + PAGE_BYTES;
    report_buffer(thread, buffer, address);
}

/* A wide munmap leaves the heap as it is. */
static void allow_outside_heap(struct range pages)
{
    shadow_mark((struct range){pages.start, min_u64(pages.end, SLOTS_START)}, false);
    shadow_mark((struct range){max_u64(pages.start, SLOTS_START + SLOTS_BYTES), pages.end}, false);
}

static void after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    own_memory_after_system_call(thread, call);
    if (check_options.descriptors)
        check_descriptors_after(thread, call);
    if (call->result == -EFAULT)
        buffers_each_offered(thread, call, check_is_mapped);
    buffers_each_unreached(thread, call, check_is_mapped);
    buffers_each_completed(thread, call, check_buffer);
    uint64_t start = call->number == SYS_mmap ? call->result : call->arguments[0];
    if (shadow_covers_all && (call->number == SYS_mmap || call->number == SYS_munmap) &&
        call->result >= 0)
        allow_outside_heap(pages_at(start, call->arguments[1]));
    if (mirror_is_on)
        undefined_after_system_call(call);
}

static void shed_free_slots(void)
{
    struct range slots = slots_small_extent();
    for (uint64_t start = slots.start, end; start < slots.end; start = end + SHED_BYTES) {
        for (end = start; end < slots.end && shadow_forbids_all(range_at(end, SHED_BYTES));)
            end += SHED_BYTES;
        private_discard((void *)start, end - start);
        if (mirror_is_on)
            mirror_forget((struct range){start, end});
    }
}

/* The process holds its memory while dowse checks for leaks and names the stacks, so the two
 * together would peak then. A core file needs it all. */
static void ending(struct engine_thread *thread, const struct engine_ending *how)
{
    if (check_options.descriptors)
        check_descriptors_end(thread);
    if (!how->signal && !thread->is_guest && heap_thread_is_alone(thread)) {
        shed_free_slots();
        cache_discard();
    }
    heap_ending(thread, how);
}

const struct probe check_probe = {
    .thread_bytes = sizeof(struct check_thread),
    .start = start,
    .begin_block = check_code_begin_block,
    .before_instruction = check_code_before_instruction,
    .module_loaded = module_loaded,
    .module_unloaded = module_unloaded,
    .before_fork = before_fork,
    .after_fork = after_fork,
    .thread_started = thread_started,
    .before_system_call = before_system_call,
    .after_system_call = after_system_call,
    .client_request = check_requests_serve,
    .faulted = check_faults_report,
    .before_exec = probe_before_exec,
    .exec_failed = probe_exec_failed,
    .warn = process_warn,
    .ending = ending,
};
