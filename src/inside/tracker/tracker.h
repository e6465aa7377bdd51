/* The tracker's state for the whole process, how it starts, and how it goes on after a fork. */
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "process/process.h"

/** Thread-local without a call into the loader, which might allocate. The agent has another. */
#ifndef THREAD_LOCAL
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#endif

/** The functions that the program would have used alone. The allocator's do not have libc's types,
 *  which tell the compiler that nothing lies before a block. */
struct next_functions {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    size_t (*malloc_usable_size)(void *);
    __typeof__(mmap) *mmap;
    __typeof__(munmap) *munmap;
    __typeof__(mremap) *mremap;
    __typeof__(mprotect) *mprotect, *madvise;
    __typeof__(sbrk) *sbrk;
    __typeof__(brk) *brk;
    __typeof__(sigaction) *sigaction;
    __typeof__(sigaltstack) *sigaltstack;
    __typeof__(signal) *signal, *sysv_signal, *sigset;
    __typeof__(prctl) *prctl;
};

struct tracker {
    bool is_glibc; /* the allocator is, so each block has a header and is never wrapped twice */
    bool clears_leftovers;
    bool malloc_is_preempted; /* an earlier module than the tracker defines it */
    uint64_t sample_bytes;    /* or 0 */
    struct range loader;
    struct next_functions next;
};

extern __attribute__((visibility("hidden"))) struct tracker tracker;

enum tracker_phase {
    TRACKER_UNSTARTED,
    TRACKER_STARTING,
    TRACKER_RECORDING,
    TRACKER_OFF, /* there is no ledger: every call is only passed on */
};

/** The kernel zeroes this page in a child, however it was forked, so that a child never writes to
 *  its parent's ledger. */
extern struct tracker_page {
    _Alignas(4096) _Atomic uint32_t phase;
} tracker_page;

bool tracker_start(void);

/** Starts the tracker, in this process, if it has not been yet. Returns whether it records. Either
 *  way the next definitions are known afterwards. */
static inline bool tracker_ready(void)
{
    return likely(tracker_page.phase == TRACKER_RECORDING) || tracker_start();
}

/** Makes the next definitions known, and no more. Safe in the child of a vfork. */
void tracker_find_next(void);

/** The definition of @name that the program would have used alone. */
#define NEXT(name) (tracker_find_next(), tracker.next.name)

/** Returns what libc would for the @result of a system call, and sets errno as it would. */
long tracker_libc_result(long result);

/** Whether this process has the ledger. False in a vfork child, which only borrows the memory. */
bool tracker_owns_ledger(void);

/** The value of a variable in @environment, or NULL. */
const char *tracker_getenv(char *const *environment, const char *name);

/** Blocks every signal for this thread, and returns the mask as it was. */
uint64_t tracker_block_signals(void);
void tracker_restore_signals(uint64_t mask);
