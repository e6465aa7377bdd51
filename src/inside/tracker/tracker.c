#include "tracker/tracker.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/footprint.h"
#include "tracker/ending.h"
#include "tracker/entry_points.h"
#include "tracker/exec.h"
#include "tracker/exports.h"
#include "tracker/forks.h"
#include "tracker/limits.h"
#include "tracker/linked.h"
#include "tracker/modules.h"
#include "tracker/new.h"
#include "tracker/raw_exits.h"
#include "tracker/record.h"
#include "tracker/signals.h"
#include "tracker/thread_starts.h"

enum {
    GLIBC_LEAST_CHUNK_BYTES = 32
};

struct tracker tracker;
struct tracker_page tracker_page;

/* Points at argc, then argv and the environment. libc's own variables are not set up yet. */
extern void *__libc_stack_end;

static bool has_started; /* a child inherits this, unlike the phase */

uint64_t tracker_block_signals(void)
{
    uint64_t all = UINT64_MAX, before = 0;
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&before, sizeof all);
    return before;
}

void tracker_restore_signals(uint64_t mask)
{
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

const char *tracker_getenv(char *const *environment, const char *name)
{
    const char *value = NULL;
    for (; environment && *environment && !value; environment++)
        value = value_if_named(*environment, name);
    return value;
}

long tracker_libc_result(long result)
{
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : result;
}

bool tracker_owns_ledger(void)
{
    return tracker_page.phase == TRACKER_RECORDING && RAW_SYSCALL(getpid, 0) == process.pid;
}

void tracker_find_next(void)
{
    if (likely(tracker.next.malloc))
        return;
#define FIND(name) tracker.next.name = exports_find_next(#name).address;
    // clang-format off
    FIND(malloc) FIND(calloc) FIND(realloc) FIND(free) FIND(posix_memalign) FIND(aligned_alloc)
    FIND(memalign) FIND(valloc) FIND(pvalloc) FIND(malloc_usable_size)
    FIND(mmap) FIND(munmap) FIND(mremap) FIND(mprotect) FIND(madvise) FIND(sbrk) FIND(brk)
    FIND(sigaction) FIND(sigaltstack) FIND(signal) FIND(sysv_signal) FIND(sigset) FIND(prctl)
    new_find_next();
    // clang-format on
    ending_find_next();
    forks_find_next();
    thread_starts_find_next();
}

static void describe_layout(struct ledger_layout *layout)
{
    layout->tracker = exports_module_range(&tracker);
    tracker.loader = exports_module_range((void *)_r_debug.r_ldbase);
    layout->libc = exports_module_range(exports_libc()->l_ld);
    layout->malloc_is_bypassed = tracker.malloc_is_preempted = exports_is_preempted("malloc");
    const struct link_map *allocator = entry_points_module();
    allocator = allocator ? allocator : exports_find_next("malloc").module;
    layout->allocator = exports_module_range(allocator->l_ld);
    strncpy(layout->allocator_path, allocator->l_name, sizeof layout->allocator_path - 1);
    tracker.is_glibc = layout->allocator.start == layout->libc.start;
}

static bool start_after_exec(void)
{
    char **arguments = (char **)__libc_stack_end + 1;
    char **environment = arguments + *(long *)__libc_stack_end + 1;
    const char *folder = tracker_getenv(environment, LEDGER_VARIABLE);
    static char executable[sizeof process.ledger.header->executable];
    modules_executable_path(executable, sizeof executable);
    struct range own = exports_module_range(&tracker);
    footprint_start();
    footprint_add(align_up(range_size(own), PAGE_BYTES), true);
    if (!folder || !process_open(folder, PROBE_TRACKER, executable, arguments))
        return false;
    RAW_SYSCALL(madvise, (long)&tracker_page, sizeof tracker_page, MADV_WIPEONFORK);
    struct ledger_header *header = process.ledger.header;
    describe_layout(&header->layout);
    tracker.sample_bytes = header->sample_bytes = process.ledger.control->sample_bytes;
    tracker.clears_leftovers = !process.ledger.control->keep_leftovers && !tracker.sample_bytes;
    if (!block_table_init(&process.blocks, tracker.is_glibc ? GLIBC_LEAST_CHUNK_BYTES : 0))
        ledger_writer_stop(&process.ledger, ENOMEM);
    /* With another allocator in between, its own search for libc's functions would lead here. */
    if (tracker.is_glibc && !header->layout.malloc_is_bypassed)
        exports_redirect_allocator(exports_find_next("malloc").module);
    threads_start();
    signals_start();
    /* A loader that was run as a command has put its argument there. */
    process_publish(getauxval(AT_BASE) ? (const char *)getauxval(AT_EXECFN) : NULL);
    linked_switch(true);
    linked_survey();
    return true;
}

static void count_inherited(const struct live_block *block)
{
    sampler_stop_noticing((void *)block->address);
    record_count(process.ledger.sites[block->site].thread, LEDGER_ALLOCATED, block);
}

static bool start_after_fork(void)
{
    if (!process_reopen(count_inherited))
        return false;
    process_thread_describe(thread_self);
    process_publish(NULL);
    return true;
}

bool tracker_start(void)
{
    if (tracker_page.phase == TRACKER_OFF)
        return false;
    uint64_t mask = tracker_block_signals();
    uint32_t unstarted = TRACKER_UNSTARTED;
    if (atomic_compare_exchange_strong(&tracker_page.phase, &unstarted, TRACKER_STARTING)) {
        tracker_find_next();
        bool has_ledger = has_started ? start_after_fork() : start_after_exec();
        has_started = true;
        tracker_page.phase = has_ledger ? TRACKER_RECORDING : TRACKER_OFF;
    }
    while (tracker_page.phase == TRACKER_STARTING)
        RAW_SYSCALL(sched_yield, 0);
    tracker_restore_signals(mask);
    return tracker_page.phase == TRACKER_RECORDING;
}

/* The tracker is linked with `-z initfirst`, so this runs before any other constructor. */
__attribute__((constructor)) static void start_at_load(void)
{
    /* What a process without a ledger goes on to run may yet have one. */
    bool is_recording = tracker_ready();
    if (process.ledger.control) {
        exec_start();
        limits_start();
    } else {
        footprint_give_up();
    }
    exports_redirect_if_libcs("prctl");
    exports_redirect_if_libcs("syscall");
    if (!is_recording)
        return;
    forks_start();
    entry_points_take_over();
    ending_start();
    if (!tracker.sample_bytes)
        raw_exits_catch();
    threads_give_signal_stack();
}
