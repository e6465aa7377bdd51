#include "capture/snapshot/snapshot_source.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/x86_64/registers.h"
#include "base/clock.h"
#include "base/ranges.h"
#include "capture/run/live.h"
#include "capture/snapshot/standstill.h"
#include "heaps/ghc/safe_point.h"
#include "heaps/tracked.h"
#include "heaps/untracked.h"
#include "ledger/reader/ledger_image.h"
#include "target/copy.h"
#include "target/core.h"
#include "target/identity.h"
#include "target/residency.h"

enum {
    CODE_SEGMENT_32_BIT = 0x23,
    SAFE_POINT_PATIENCE_US = 2000000,
};

/* What tells whether a thread is half-way through changing the heap. */
struct allocator_signs {
    struct ledger_copy *counters; /* of a tracked process, whose threads each have a flag */
    struct range libc;
    struct ghc_meeting haskell;
    struct meeting *meeting;               /* that one, or NULL */
    uint64_t shared_bytes, unwanted_bytes; /* of memory that need not be copied */
};

static bool changes_mappings(int64_t call)
{
    return call == SYS_brk || call == SYS_mmap || call == SYS_munmap || call == SYS_mremap ||
           call == SYS_mprotect || call == SYS_madvise;
}

/* A stripped C library does not tell which of its code is malloc's. A thread that waits in the
 * kernel, even for one of malloc's locks, has left the heap in order. */
static bool is_in_allocator(void *context, struct target *target,
                            const struct target_thread *thread)
{
    const struct allocator_signs *signs = context;
    int64_t call = (int64_t)thread->registers.orig_rax;
    if (!signs->counters)
        return range_contains(signs->libc, thread->registers.rip) &&
               (call < 0 || changes_mappings(call));
    if (!signs->counters->header.layout.phase_address)
        return standstill_has_busy_thread(target, signs->counters, thread->tid, true);
    return standstill_is_in_agent(target, signs->counters, thread);
}

/* NULL unless a `dowse run` is recording every block of the process. Once the leak check has begun
 * to read the table of blocks, the process frees it. */
static struct ledger *find_ledger(const struct target *target)
{
    struct ledger *ledger = live_find_ledger(target);
    if (ledger && (ledger->header->attention & LEDGER_STOPPED ||
                   ledger->header->layout.malloc_is_bypassed || ledger->header->sample_bytes ||
                   (ledger->header->has_ended && ledger->header->ending.table_read_to)))
        ledger_close(TAKE(ledger));
    return ledger;
}

static uint64_t count_shared_bytes(const struct target *target)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    VECTOR_EACH (mapping, &target->mappings)
        if (mapping->shared && target_mapping_is_data(mapping) && !tracked_is_ledger(mapping))
            target_used_ranges(target, mapping->range, &used);
    return ranges_size(&used);
}

/* Returns how much of the process's memory the mirror takes. */
static uint64_t hide_mirror(struct target *target, const struct ledger_layout *layout)
{
    SCOPED(range_vector_deinit) struct range_vector grains = {0};
    SCOPED(residency_deinit) struct residency resident = {0};
    mirror_hide(target, layout, &grains);
    if (grains.count)
        error_destroy(residency_read(target->pid, &resident));
    return ranges_subtract(&resident.pages, &grains);
}

/* All that can be done before the process stops. */
static struct error *prepare(struct snapshot_source *source, pid_t pid,
                             struct allocator_signs *signs)
{
    AUTO(target_destroy) struct target *running = NULL;
    struct error *error = target_open_process(pid, &running);
    if (error)
        return error;
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_modules(running, &modules);
    VECTOR_EACH (module, &modules)
        if (untracked_is_libc(module))
            signs->libc = module->range;
    source->ledger = find_ledger(running);
    if (source->ledger)
        signs->unwanted_bytes = hide_mirror(running, &source->ledger->header->layout);
    SCOPED(range_vector_deinit) struct range_vector unwanted = {0};
    ghc_list_unused(running, &unwanted);
    signs->unwanted_bytes += ranges_size(&unwanted);
    signs->shared_bytes = count_shared_bytes(running);
    /* A process that waits for dowse comes no nearer to a safe point. */
    const struct ledger_header *header = source->ledger ? source->ledger->header : NULL;
    if (!header || !header->waiting_count)
        signs->meeting = ghc_meeting_init(&signs->haskell, running, SAFE_POINT_PATIENCE_US);
    return source->ledger ? ledger_copy_create(source->ledger, &signs->counters) : NULL;
}

/* A thread that waits for the leak check counts as it was before it called exit. */
static void rewind_ending_thread(struct target *target, const struct ledger_header *header)
{
    VECTOR_EACH (thread, &target->threads) {
        if (!header->has_ended || header->ending.tid != (uint32_t)thread->tid)
            continue;
        dwarf_registers_to_ptrace(header->ending.registers, &thread->registers);
        if (header->ending.interrupted)
            continue;
        thread->registers.rip--; /* into the call, which may end its function */
        thread->doubtful_registers = 0;
    }
}

static void find_tracker_memory(struct snapshot_source *source)
{
    struct ledger *ledger = live_find_ledger(source->target);
    if (!ledger)
        return;
    if (!tracked_find_own_memory(source->target, &ledger->header->layout, &source->tracker_memory))
        source->tracker_memory.count = 0;
    ledger_close(ledger);
}

static struct error *read_stopped(struct snapshot_source *source, struct allocator_signs *signs,
                                  const struct source_options *options)
{
    struct target *target = source->target;
    if (target->threads.items[0].registers.cs == CODE_SEGMENT_32_BIT)
        return error_new("process %d is a 32-bit program; dowse reads only x86-64", target->pid);
    /* It may have run another program since. */
    if (source->ledger)
        ledger_close(source->ledger);
    source->ledger = find_ledger(target);
    struct error *error =
        source->ledger ? ledger_copy_create(source->ledger, &source->counters) : NULL;
    struct allocator_signs now = {.counters = source->counters, .libc = signs->libc};
    VECTOR_EACH (thread, &target->threads)
        source->is_unsettled |= is_in_allocator(&now, target, thread);
    if (!source->ledger)
        find_tracker_memory(source);
    if (error || !source->ledger)
        return error;
    engine_threads_restore(target, &source->counters->header.layout);
    rewind_ending_thread(target, &source->counters->header);
    undefined_words_read(&source->undefined, target, &source->counters->header.layout);
    if (options->starts_era)
        ledger_start_era(source->ledger->header);
    return NULL;
}

static struct error *pause_and_copy(struct snapshot_source *source, pid_t pid,
                                    struct allocator_signs *signs,
                                    const struct source_options *options)
{
    SCOPED(bytes_unmap)
    struct bytes room = target_copy_make_room(pid, signs->shared_bytes, signs->unwanted_bytes);
    struct stop_rule rule = {.is_busy = is_in_allocator,
                             .context = signs,
                             .period_us = options->period_us,
                             .meeting = signs->meeting};
    struct error *error = target_stop_process(pid, &rule, &source->target);
    if (error || (error = read_stopped(source, signs, options)))
        return error;
    source->is_held = !room.count;
    if (source->is_held)
        return NULL;
    struct target *stopped = TAKE(source->target);
    uint64_t start_us = stopped->stopped_us;
    SCOPED(range_vector_deinit) struct range_vector unwanted = {0};
    ghc_list_unused(stopped, &unwanted);
    VECTOR_EACH (mapping, &stopped->mappings)
        if (tracked_is_ledger(mapping))
            range_vector_push(&unwanted, mapping->range);
    ranges_normalise(&unwanted);
    error = target_copy(stopped, &unwanted, &room, &source->target);
    target_destroy(stopped);
    source->pause_us = clock_us(CLOCK_MONOTONIC) - start_us - signs->haskell.meeting.waited_us;
    return error;
}

struct error *snapshot_source_copy(struct snapshot_source *source, pid_t pid,
                                   const struct source_options *options)
{
    *source = (struct snapshot_source){0};
    struct allocator_signs signs = {0};
    pid_t thread = identity_live_thread(pid);
    struct error *error = prepare(source, thread ?: pid, &signs);
    /* Ctrl-Z must not suspend dowse while it holds the process. */
    sigset_t suspend, before;
    sigemptyset(&suspend);
    sigaddset(&suspend, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &suspend, &before);
    error = error ?: pause_and_copy(source, thread ?: pid, &signs, options);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* The kernel takes a while to count, which is not worth a longer pause. */
    if (!error)
        error_destroy(residency_read(thread ?: pid, &source->resident));
    ghc_runtime_deinit(&signs.haskell.runtime);
    if (signs.counters)
        ledger_copy_destroy(signs.counters);
    if (!error && !source->is_held)
        source->target->pid = pid;
    if (error)
        error->code = identity_live_thread(pid) ? 0 : ESRCH;
    return error;
}

struct error *snapshot_source_open_core(struct snapshot_source *source, const char *path,
                                        const char *sysroot)
{
    *source = (struct snapshot_source){.is_core = true};
    struct error *error = target_salvage_core(path, sysroot, &source->target);
    if (error)
        return error;
    residency_estimate(source->target, &source->resident);
    struct bytes image = target_core_note(source->target, LEDGER_NOTE_OWNER);
    if (!image.count)
        return NULL;
    error = ledger_image_read(image, &source->counters);
    if (!error)
        source->target->engine_address = source->counters->header.layout.tracker.start;
    return error_context(error, "%s", path);
}

void snapshot_source_deinit(struct snapshot_source *source)
{
    if (source->target)
        target_destroy(source->target);
    if (source->counters)
        ledger_copy_destroy(source->counters);
    if (source->ledger)
        ledger_close(source->ledger);
    residency_deinit(&source->resident);
    range_vector_deinit(&source->tracker_memory);
    undefined_words_deinit(&source->undefined);
    *source = (struct snapshot_source){0};
}
