/* mmap and its kin, brk and sbrk, as the program calls them. */
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"
#include "process/mappings.h"
#include "tracker/exports.h"
#include "tracker/linked.h"
#include "tracker/threads.h"

/* Notes that @range is now mapped by @caller, or if that is NULL that it is about to be unmapped.
 * A signal handler that interrupts this goes unnoted. */
static void note(struct range range, const struct caller *caller, enum allocator allocator)
{
    static THREAD_LOCAL volatile bool is_noting;
    if (range.start >= range.end || is_noting || !tracker_ready())
        return;
    struct process_thread *thread = thread_self && thread_self->busy ? NULL : thread_enter();
    uint32_t site = 0;
    if (caller && thread && !linked_is_mapping(caller_pc(*caller)) &&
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
    struct range pages = pages_at((uintptr_t)address, bytes), first = {pages.end, pages.end};
    uint64_t header = (uintptr_t)process.ledger.header, control = (uintptr_t)process.ledger.control;
    const struct range own[] = {private_taken_addresses(),
                                pages_at(header, header ? process.ledger.file_bytes : 0),
                                pages_at(control, control ? sizeof(struct ledger_control) : 0)};
    for (size_t i = 0; i < ARRAY_COUNT(own) && pages.start % PAGE_BYTES == 0; i++) {
        struct range part = range_common(pages, own[i]);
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

/* For the program, the tracker's tables are a gap, at which mprotect stops. */
EXPORTED int mprotect(void *addr, size_t len, int prot)
{
    struct range own = own_part_of(addr, len);
    if (likely(own.start == own.end))
        return NEXT(mprotect)(addr, len, prot);
    return NEXT(mprotect)(addr, own.start - (uintptr_t)addr, prot)
               ?: (int)tracker_libc_result(-ENOMEM);
}

EXPORTED int madvise(void *addr, size_t len, int advice)
{
    struct range own = own_part_of(addr, len);
    if (likely(own.start == own.end))
        return NEXT(madvise)(addr, len, advice);
    if (NEXT(madvise)(addr, own.start - (uintptr_t)addr, advice) != 0 && errno != ENOMEM)
        return -1;
    uint64_t end = (uintptr_t)addr + align_up(len, PAGE_BYTES);
    return madvise((void *)own.end, end - own.end, advice) ?: (int)tracker_libc_result(-ENOMEM);
}

EXPORTED void *mmap_plain(void *addr, size_t len, int prot, int flags, int fd,
                          off_t offset) __asm__("mmap");
void *mmap_plain(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    if ((flags & MAP_FIXED) && clashes(addr, len))
        return MAP_FAILED;
    void *start = NEXT(mmap)(addr, len, prot, flags, fd, offset);
    note(process_pages_at((uintptr_t)start, len), &CALLER(), ALLOCATOR_MMAP);
    return start;
}

EXPORTED void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
    __attribute__((alias("mmap")));

EXPORTED int munmap(void *addr, size_t len)
{
    note(process_pages_at((uintptr_t)addr, len), NULL, ALLOCATOR_MMAP);
    struct range own = own_part_of(addr, len);
    if (likely(own.start == own.end))
        return NEXT(munmap)(addr, len);
    if (own.start > (uintptr_t)addr && NEXT(munmap)(addr, own.start - (uintptr_t)addr) != 0)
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
    struct range own = own_part_of(addr, old_len);
    if (own.start < own.end)
        errno = EFAULT;
    if (own.start < own.end || ((flags & MREMAP_FIXED) && clashes(wanted, new_len)))
        return MAP_FAILED;
    struct range old =
        flags & MREMAP_DONTUNMAP ? (struct range){0} : process_pages_at((uintptr_t)addr, old_len);
    note(old, NULL, ALLOCATOR_MREMAP);
    void *start = NEXT(mremap)(addr, old_len, new_len, flags, wanted);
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
    void *before = NEXT(sbrk)(delta);
    if ((intptr_t)before != -1)
        note_break((uintptr_t)before, (uintptr_t)before + delta, CALLER());
    return before;
}

EXPORTED int brk(void *addr)
{
    uint64_t before = RAW_SYSCALL(brk, 0);
    int result = NEXT(brk)(addr);
    note_break(before, RAW_SYSCALL(brk, 0), CALLER());
    return result;
}
