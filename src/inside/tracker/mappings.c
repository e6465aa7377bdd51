#include "tracker/mappings.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"
#include "process/mappings.h"
#include "tracker/exports.h"
#include "tracker/threads.h"

static void *(*next_mmap)(void *, size_t, int, int, int, off_t);
static int (*next_munmap)(void *, size_t);
static void *(*next_mremap)(void *, size_t, size_t, int, ...);
static int (*next_mprotect)(void *, size_t, int);
static int (*next_madvise)(void *, size_t, int);
static void *(*next_sbrk)(intptr_t);
static int (*next_brk)(void *);

void mappings_find_next(void)
{
    next_mmap = exports_find_next("mmap").address;
    next_munmap = exports_find_next("munmap").address;
    next_mremap = exports_find_next("mremap").address;
    next_mprotect = exports_find_next("mprotect").address;
    next_madvise = exports_find_next("madvise").address;
    next_sbrk = exports_find_next("sbrk").address;
    next_brk = exports_find_next("brk").address;
}

/* Notes that @range is now mapped by @caller, or if that is NULL that it is about to be unmapped.
 * A signal handler that interrupts this goes unnoted. */
static void note(struct range range, const struct caller *caller, enum allocator allocator)
{
    static THREAD_LOCAL volatile bool is_noting;
    if (range.start >= range.end || is_noting || !tracker_ready())
        return;
    struct process_thread *thread = thread_self && thread_self->busy ? NULL : thread_enter();
    uint32_t site = 0;
    if (caller && thread &&
        !range_contains(process.ledger.header->layout.allocator, caller_pc(*caller)))
        site = site_cache_find_slow(&thread->sites, *caller, caller_pc(*caller), allocator);
    is_noting = true;
    if (caller)
        process_mappings_add(thread, range, site);
    else
        process_mappings_remove(thread, range);
    is_noting = false;
    if (thread)
        thread_leave(thread);
}

/* The first stretch of the tracker's tables within the pages of a call. If there is none, it is
 * empty and at their end. */
static struct range own_part_of(const void *address, size_t bytes)
{
    uint64_t start = (uintptr_t)address, end = start + align_up(bytes, PAGE_BYTES);
    uint64_t header = (uintptr_t)process.ledger.header, control = (uintptr_t)process.ledger.control;
    const struct range own[] = {
        private_taken_addresses(),
        {header, header ? header + process.ledger.file_bytes : 0},
        {control, control ? align_up(control + sizeof(struct ledger_control), PAGE_BYTES) : 0}};
    struct range first = {end, end};
    for (size_t i = 0; i < ARRAY_COUNT(own) && start % PAGE_BYTES == 0; i++) {
        struct range part = {max_u64(start, own[i].start), min_u64(end, own[i].end)};
        if (part.start < part.end && part.start < first.start)
            first = part;
    }
    return first;
}

static bool clashes(const void *address, size_t bytes)
{
    static _Atomic bool has_warned;
    struct range own = own_part_of(address, bytes);
    if (likely(own.start == own.end))
        return false;
    if (!atomic_exchange(&has_warned, true))
        process_warn(
            MESSAGE("The program cannot map 0x%lx to 0x%lx: dowse's own memory is at 0x%lx.",
                    (uintptr_t)address, (uintptr_t)address + bytes, own.start)
                ->text);
    errno = ENOMEM;
    return true;
}

static int report_gap(void)
{
    errno = ENOMEM;
    return -1;
}

/* For the program, the tracker's tables are a gap, at which mprotect stops. */
EXPORTED int mprotect(void *addr, size_t len, int prot)
{
    tracker_find_next();
    struct range own = own_part_of(addr, len);
    if (likely(own.start == own.end))
        return next_mprotect(addr, len, prot);
    return next_mprotect(addr, own.start - (uintptr_t)addr, prot) ?: report_gap();
}

EXPORTED int madvise(void *addr, size_t len, int advice)
{
    tracker_find_next();
    struct range own = own_part_of(addr, len);
    if (likely(own.start == own.end))
        return next_madvise(addr, len, advice);
    if (next_madvise(addr, own.start - (uintptr_t)addr, advice) != 0 && errno != ENOMEM)
        return -1;
    uint64_t end = (uintptr_t)addr + align_up(len, PAGE_BYTES);
    return madvise((void *)own.end, end - own.end, advice) ?: report_gap();
}

EXPORTED void *mmap_plain(void *addr, size_t len, int prot, int flags, int fd,
                          off_t offset) __asm__("mmap");
void *mmap_plain(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    tracker_find_next();
    if ((flags & MAP_FIXED) && clashes(addr, len))
        return MAP_FAILED;
    void *start = next_mmap(addr, len, prot, flags, fd, offset);
    note(process_pages_at((uintptr_t)start, len), &CALLER(), ALLOCATOR_MMAP);
    return start;
}

EXPORTED void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
    __attribute__((alias("mmap")));

EXPORTED int munmap(void *addr, size_t len)
{
    tracker_find_next();
    note(process_pages_at((uintptr_t)addr, len), NULL, ALLOCATOR_MMAP);
    struct range own = own_part_of(addr, len);
    if (likely(own.start == own.end))
        return next_munmap(addr, len);
    if (own.start > (uintptr_t)addr && next_munmap(addr, own.start - (uintptr_t)addr) != 0)
        return -1;
    uint64_t end = (uintptr_t)addr + align_up(len, PAGE_BYTES);
    return own.end < end ? munmap((void *)own.end, end - own.end) : 0;
}

/* Like realloc, it makes the whole mapping its caller's, even if it fails. */
EXPORTED void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = va_arg(rest, void *);
    va_end(rest);
    tracker_find_next();
    struct range own = own_part_of(addr, old_len);
    if (own.start < own.end)
        errno = EFAULT;
    if (own.start < own.end || ((flags & MREMAP_FIXED) && clashes(wanted, new_len)))
        return MAP_FAILED;
    struct range old =
        flags & MREMAP_DONTUNMAP ? (struct range){0} : process_pages_at((uintptr_t)addr, old_len);
    note(old, NULL, ALLOCATOR_MREMAP);
    void *start = next_mremap(addr, old_len, new_len, flags, wanted);
    note(start == MAP_FAILED ? old : process_pages_at((uintptr_t)start, new_len), &CALLER(),
         ALLOCATOR_MREMAP);
    return start;
}

static void note_break(uint64_t before, uint64_t after, struct caller caller)
{
    note((struct range){before, after}, &caller, ALLOCATOR_BRK);
    note((struct range){after, before}, NULL, ALLOCATOR_BRK);
}

EXPORTED void *sbrk(intptr_t delta)
{
    tracker_find_next();
    void *before = next_sbrk(delta);
    if ((intptr_t)before != -1)
        note_break((uintptr_t)before, (uintptr_t)before + delta, CALLER());
    return before;
}

EXPORTED int brk(void *addr)
{
    tracker_find_next();
    uint64_t before = RAW_SYSCALL(brk, 0);
    int result = next_brk(addr);
    note_break(before, RAW_SYSCALL(brk, 0), CALLER());
    return result;
}
