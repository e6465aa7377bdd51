#include "tracker/tracker.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"
#include "tracker/ending.h"
#include "tracker/entry_points.h"
#include "tracker/exec.h"
#include "tracker/exports.h"
#include "tracker/mappings.h"
#include "tracker/modules.h"
#include "tracker/new.h"
#include "tracker/pools.h"
#include "tracker/record.h"
#include "tracker/signals.h"

enum {
    GLIBC_LEAST_CHUNK_BYTES = 32
};

struct tracker tracker;
struct tracker_page tracker_page;

/* Points at argc, then argv and the environment. libc's own variables are not set up yet. */
extern void *__libc_stack_end;

/* A child inherits these, unlike the phase. */
static bool has_started, has_ledger;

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
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

bool tracker_owns_ledger(void)
{
    return tracker_page.phase == TRACKER_RECORDING && RAW_SYSCALL(getpid, 0) == tracker.pid;
}

void tracker_find_next(void)
{
    struct next_allocator *next = &tracker.next;
    if (likely(next->malloc))
        return;
    next->malloc = exports_find_next("malloc").address;
    next->calloc = exports_find_next("calloc").address;
    next->realloc = exports_find_next("realloc").address;
    next->free = exports_find_next("free").address;
    next->posix_memalign = exports_find_next("posix_memalign").address;
    next->aligned_alloc = exports_find_next("aligned_alloc").address;
    next->memalign = exports_find_next("memalign").address;
    next->valloc = exports_find_next("valloc").address;
    next->pvalloc = exports_find_next("pvalloc").address;
    next->malloc_usable_size = exports_find_next("malloc_usable_size").address;
    mappings_find_next();
    new_find_next();
    signals_find_next();
    ending_find_next();
    exec_find_next();
}

static void describe_command(struct ledger_header *header, char *const *arguments)
{
    modules_executable_path(header->executable, sizeof header->executable);
    for (; *arguments; arguments++) {
        size_t bytes = strlen(*arguments) + 1;
        if (bytes > sizeof header->arguments - header->arguments_bytes)
            break;
        memcpy(header->arguments + header->arguments_bytes, *arguments, bytes);
        header->arguments_bytes += bytes;
    }
}

static void describe_layout(struct ledger_layout *layout)
{
    layout->leaves_address = (uintptr_t)&tracker.blocks.newest;
    layout->areas_address = (uintptr_t)&private_areas;
    layout->tracker = exports_module_range(&tracker);
    layout->break_start = RAW_SYSCALL(brk, 0);
    tracker.loader = exports_module_range((void *)_r_debug.r_ldbase);
    layout->libc = exports_module_range(exports_find_next("gnu_get_libc_version").address);
    layout->mappings_address = (uintptr_t)&mappings_table;
    layout->malloc_is_bypassed = exports_is_preempted("malloc");
    const struct link_map *allocator = entry_points_module();
    allocator = allocator ? allocator : exports_find_next("malloc").module;
    layout->allocator = exports_module_range(allocator->l_ld);
    strncpy(layout->allocator_path, allocator->l_name, sizeof layout->allocator_path - 1);
    tracker.is_glibc = layout->allocator.start == layout->libc.start;
}

/* With another allocator in between, its own search for libc's functions would lead back here. */
static void catch_deep_bindings(void)
{
    static const char *const names[] = {
        "malloc", "calloc",         "realloc",           "reallocarray",
        "free",   "posix_memalign", "aligned_alloc",     "memalign",
        "valloc", "pvalloc",        "malloc_usable_size"};
    if (!tracker.is_glibc || tracker.ledger.header->layout.malloc_is_bypassed)
        return;
    const struct link_map *libc = exports_find_next("malloc").module;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        exports_redirect(libc, names[i]);
}

static bool start_after_exec(void)
{
    char **arguments = (char **)__libc_stack_end + 1;
    char **environment = arguments + *(long *)__libc_stack_end + 1;
    const char *folder = tracker_getenv(environment, LEDGER_VARIABLE);
    if (!folder || !ledger_writer_open(&tracker.ledger, folder))
        return false;
    RAW_SYSCALL(madvise, (long)&tracker_page, sizeof tracker_page, MADV_WIPEONFORK);
    struct ledger_header *header = tracker.ledger.header;
    describe_command(header, arguments);
    describe_layout(&header->layout);
    stack_host.depth_limit = min_u64(tracker.ledger.control->depth_limit, LEDGER_DEPTH_MAX);
    tracker.sample_bytes = header->sample_bytes = tracker.ledger.control->sample_bytes;
    tracker.clears_leftovers = !tracker.ledger.control->keep_leftovers && !tracker.sample_bytes;
    if (!block_table_init(&tracker.blocks, tracker.is_glibc ? GLIBC_LEAST_CHUNK_BYTES : 0))
        ledger_writer_stop(&tracker.ledger, ENOMEM);
    catch_deep_bindings();
    threads_start();
    exec_start(folder);
    signals_start();
    return true;
}

static void count_inherited(const struct live_block *block)
{
    sampler_stop_noticing((void *)block->address);
    record_count(tracker.ledger.sites[block->site].thread, LEDGER_ALLOCATED, block);
    tracker.ledger.header->inherited_blocks++;
}

/* The parent's counters move on while the child copies them, so the child counts afresh from its
 * own table, which the fork froze. */
static bool start_after_fork(void)
{
    if (!has_ledger || !ledger_writer_reopen(&tracker.ledger))
        return false;
    struct ledger_header *header = tracker.ledger.header;
    header->inherited_blocks = 0;
    block_table_each(&tracker.blocks, count_inherited);
    header->inherited_bytes = heap_total_live_bytes(header);
    mappings_after_fork();
    pools_after_fork();
    threads_after_fork();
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
        has_ledger = has_started ? start_after_fork() : start_after_exec();
        has_started = true;
        if (has_ledger) {
            tracker.pid = RAW_SYSCALL(getpid, 0);
            ledger_writer_admit_dowse(&tracker.ledger);
            ledger_writer_publish(&tracker.ledger);
        }
        tracker_page.phase = has_ledger ? TRACKER_RECORDING : TRACKER_OFF;
    }
    while (tracker_page.phase == TRACKER_STARTING)
        RAW_SYSCALL(sched_yield, 0);
    tracker_restore_signals(mask);
    return tracker_page.phase == TRACKER_RECORDING;
}

static void expect_child(void)
{
    ledger_writer_expect(&tracker.ledger, true);
}

/* At once, while the child still has its parent's user, root folder and single thread. */
static void start_in_child(void)
{
    tracker_start();
}

/* The tracker is linked with `-z initfirst`, so this runs before any other constructor. */
__attribute__((constructor)) static void start_at_load(void)
{
    if (!tracker_ready())
        return;
    pthread_atfork(expect_child, NULL, start_in_child);
    entry_points_take_over();
    ending_start();
    threads_give_signal_stack();
}
