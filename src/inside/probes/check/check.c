#include "probes/check/check.h"

#include <errno.h>

#include "base/syscall.h"
#include "engine/cache/cache.h"
#include "engine/linux/buffers.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"
#include "probes/check/check_code.h"
#include "probes/check/check_errors.h"
#include "probes/check/check_faults.h"
#include "probes/check/shadow.h"
#include "probes/heap/allocator.h"
#include "probes/heap/own_memory.h"
#include "probes/heap/redirect.h"
#include "probes/heap/routines.h"

enum {
    SHADOW_WORD_BYTES = 64, /* that one word of the shadow stands for */
    MOST_MARKED_WORDS = 32,
    SHED_BYTES = 32 << 10, /* the least stretch of free slots that is worth a system call */
    QUARANTINE_SHARE = 32  /* of a tight limit */
};

struct check_options check_options;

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
    if (slot_bytes <= SLOTS_SMALL_BYTES_MAX)
        shadow_set((struct range){chunks.start, chunks.end + PAGE_BYTES}, true);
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
    check_errors_report(
        thread, heap_caller_frame(thread),
        (struct mistake){MEMORY_INVALID_FREE, .address = address, .routine = releaser});
}

static void mismatched(struct engine_thread *thread, const struct heap_block *block,
                       const char *releaser)
{
    check_errors_report(
        thread, heap_caller_frame(thread),
        (struct mistake){MEMORY_MISMATCH, .address = block->live.address, .routine = releaser});
}

static bool start(const struct probe_start *how)
{
    static struct allocator_client client = {
        .allocated = allocated, .released = released, .refused = refused, .mismatched = mismatched};
    if (!heap_start(PROBE_CHECK, how, (struct slots_client){forbid_new_chunks, true, open_shadow}))
        return false;
    process.ledger.header->layout.own_table = shadow_init();
    check_options = process.ledger.control->check;
    quarantine_bytes = min_u64(check_options.quarantine_bytes, footprint_room() / QUARANTINE_SHARE);
    client.bytes_before = client.bytes_after = check_options.red_zone_bytes;
    client.wants_release_sites = true;
    allocator_start(&client);
    process_publish(how->executed_as);
    return true;
}

static void on_routine(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const uint64_t *r = thread->registers;
    struct mistake mistake = {MEMORY_OVERLAP, .address = r[RSI], .size_bytes = r[RDX],
                              .source_address = r[RCX]};
    if ((uint32_t)r[RDI] != ROUTINE_OVERLAP) {
        uint64_t end = r[RSI] + min_u64(r[RDX], UINT64_MAX - r[RSI]);
        mistake.kind = MEMORY_WILD;
        mistake.access = (uint32_t)r[RDI] == ROUTINE_READ ? MEMORY_READ : MEMORY_WRITE;
        mistake.address = shadow_find((struct range){r[RSI], end});
        mistake.size_bytes = end - mistake.address;
    }
    if (likely(!mistake.size_bytes))
        return;
    uint64_t routine;
    struct unwind_frame frame = heap_program_frame(thread, &routine);
    mistake.routine = redirect_name(routine);
    check_errors_report(thread, frame, mistake);
}

static void module_loaded(struct engine_module *module)
{
    heap_module_loaded(module);
    redirect_module_loaded(module, on_routine);
}

static void thread_started(struct engine_thread *thread)
{
    struct check_thread *own = check_thread(thread);
    heap_thread_started(thread);
    own->muted = 0;
    own->handled_fault = (struct fault_place){0};
    for (unsigned bytes = 1; bytes <= CHECK_MASKED_BYTES_MAX; bytes++)
        for (unsigned lead = 0; lead < 8; lead++)
            own->masks[bytes][lead] = ((UINT64_C(1) << bytes) - 1) << lead;
}

static void after_fork(struct engine_thread *thread, long result)
{
    heap_after_fork(thread, result);
    if (result == 0)
        check_errors_forget();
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
                         buffer->bytes.end - bad_address, .system_call = buffer->call,
                         .parameter = buffer->parameter});
}

static void check_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    report_buffer(thread, buffer, shadow_find(buffer->bytes));
}

static void before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    buffers_each_offered(thread, call, check_buffer);
    own_memory_before_system_call(thread, call);
}

static void check_is_mapped(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    uint64_t address = buffer->bytes.start;
    if (shadow_find(buffer->bytes) < buffer->bytes.end)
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
    if (call->result == -EFAULT)
        buffers_each_offered(thread, call, check_is_mapped);
    uint64_t start = call->number == SYS_mmap ? call->result : call->arguments[0];
    if (shadow_covers_all && (call->number == SYS_mmap || call->number == SYS_munmap) &&
        call->result >= 0)
        allow_outside_heap(pages_at(start, call->arguments[1]));
}

static void shed_free_slots(void)
{
    struct range slots = slots_small_extent();
    for (uint64_t start = slots.start, end; start < slots.end; start = end + SHED_BYTES) {
        for (end = start; end < slots.end && shadow_forbids_all(range_at(end, SHED_BYTES));)
            end += SHED_BYTES;
        private_discard((void *)start, end - start);
    }
}

/* The process holds its memory while dowse checks for leaks and names the stacks, so the two
 * together would peak then. A core file needs it all. */
static void ending(struct engine_thread *thread, const struct engine_ending *how)
{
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
    .module_unloaded = heap_module_unloaded,
    .before_fork = heap_before_fork,
    .after_fork = after_fork,
    .thread_started = thread_started,
    .before_system_call = before_system_call,
    .after_system_call = after_system_call,
    .faulted = check_faults_report,
    .before_exec = probe_before_exec,
    .exec_failed = probe_exec_failed,
    .warn = process_warn,
    .ending = ending,
};
