#include "tracker/mappings.h"

#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"
#include "ledger/writer/count.h"
#include "ledger/writer/private_memory.h"
#include "tracker/exports.h"
#include "tracker/threads.h"

struct direct_mapping_table mappings_table;

static void *(*next_mmap)(void *, size_t, int, int, int, off_t);
static int (*next_munmap)(void *, size_t);
static void *(*next_mremap)(void *, size_t, size_t, int, ...);
static void *(*next_sbrk)(intptr_t);
static int (*next_brk)(void *);

/* The kernel takes one lock for these calls too. */
static atomic_flag is_locked;
static THREAD_LOCAL bool wants_lock;

void mappings_find_next(void)
{
    next_mmap = exports_find_next("mmap").address;
    next_munmap = exports_find_next("munmap").address;
    next_mremap = exports_find_next("mremap").address;
    next_sbrk = exports_find_next("sbrk").address;
    next_brk = exports_find_next("brk").address;
}

/* The index of the highest mapping that starts below @address. */
static size_t first_below(uint64_t address)
{
    size_t low = 0, high = mappings_table.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (mappings_table.items[middle].range.start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool grow(struct direct_mapping_table *table)
{
    size_t bytes = table->capacity * sizeof *table->items;
    size_t capacity = max_u64(table->capacity * 2, PAGE_BYTES);
    struct direct_mapping *items = private_allocate(capacity * sizeof *items), *old = table->items;
    if (!items)
        return false;
    table->items = old ? memcpy(items, old, bytes) : items;
    table->capacity = capacity;
    private_discard(old, bytes);
    return true;
}

static void insert(struct direct_mapping mapping)
{
    struct direct_mapping_table *table = &mappings_table;
    if (table->count == table->capacity && !grow(table))
        return;
    struct direct_mapping *place = &table->items[first_below(mapping.range.start)];
    memmove(place + 1, place, (table->items + table->count - place) * sizeof *place);
    *place = mapping;
    table->count++;
}

/* @thread is NULL in the middle of the allocator's own work. */
static void count(const struct thread_state *thread, enum ledger_change_kind kind,
                  struct direct_mapping mapping)
{
    if (thread && mapping.site)
        ledger_count_apart(&tracker.ledger, thread->index, mapping.site, kind,
                           mapping.range.end - mapping.range.start, mapping.is_counted);
}

static void cut_out(const struct thread_state *thread, struct range range)
{
    struct direct_mapping_table *table = &mappings_table;
    for (size_t at; (at = first_below(range.end)) < table->count &&
                    table->items[at].range.end > range.start;) {
        struct direct_mapping old = table->items[at];
        memmove(&table->items[at], &table->items[at + 1], (--table->count - at) * sizeof old);
        struct range sides[] = {{old.range.start, range.start}, {range.end, old.range.end}};
        for (size_t i = 0; i < ARRAY_COUNT(sides); i++) {
            if (sides[i].start < sides[i].end) {
                insert((struct direct_mapping){sides[i], old.site, old.is_counted});
                old.is_counted = false;
            }
        }
        old.range = (struct range){max_u64(old.range.start, range.start),
                                   min_u64(old.range.end, range.end)};
        count(thread, LEDGER_FREED, old);
    }
}

/* Notes that @range is now mapped by @caller, or if that is NULL that it is about to be unmapped.
 * A signal handler that interrupts this goes unnoted. */
static void note(struct range range, const struct caller *caller, enum allocator allocator)
{
    if (range.start >= range.end || wants_lock || !tracker_ready())
        return;
    struct thread_state *thread = thread_self && thread_self->busy ? NULL : thread_enter();
    struct direct_mapping fresh = {range, .is_counted = true};
    if (caller && thread &&
        !range_contains(tracker.ledger.header->layout.allocator, caller_pc(*caller)))
        fresh.site = site_cache_find_slow(&thread->sites, *caller, allocator);
    wants_lock = true;
    while (atomic_flag_test_and_set(&is_locked))
        RAW_SYSCALL(sched_yield, 0);
    cut_out(thread, range);
    if (caller) {
        insert(fresh);
        count(thread, LEDGER_ALLOCATED, fresh);
    }
    atomic_flag_clear(&is_locked);
    wants_lock = false;
    if (thread)
        thread_leave(thread);
}

void mappings_after_fork(void)
{
    atomic_flag_clear(&is_locked);
    for (size_t i = 0; i < mappings_table.count; i++) {
        const struct direct_mapping *mapping = &mappings_table.items[i];
        if (mapping->site)
            ledger_count_apart(&tracker.ledger, tracker.ledger.sites[mapping->site].thread,
                               mapping->site, LEDGER_ALLOCATED,
                               mapping->range.end - mapping->range.start, mapping->is_counted);
    }
}

/* Empty if the kernel would refuse it. */
static struct range pages_at(const void *start, size_t bytes)
{
    uint64_t address = (uintptr_t)start;
    if (address % PAGE_BYTES || (address | bytes) >> BLOCK_ADDRESS_BITS)
        return (struct range){0};
    return (struct range){address, align_up(address + bytes, PAGE_BYTES)};
}

EXPORTED void *mmap_plain(void *addr, size_t len, int prot, int flags, int fd,
                          off_t offset) __asm__("mmap");
void *mmap_plain(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    tracker_find_next();
    void *start = next_mmap(addr, len, prot, flags, fd, offset);
    note(pages_at(start, len), &CALLER(), ALLOCATOR_MMAP);
    return start;
}

EXPORTED void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
    __attribute__((alias("mmap")));

EXPORTED int munmap(void *addr, size_t len)
{
    tracker_find_next();
    note(pages_at(addr, len), NULL, ALLOCATOR_MMAP);
    return next_munmap(addr, len);
}

/* Like realloc, it makes the whole mapping its caller's, even if it fails. */
EXPORTED void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = va_arg(rest, void *);
    va_end(rest);
    tracker_find_next();
    struct range old = flags & MREMAP_DONTUNMAP ? (struct range){0} : pages_at(addr, old_len);
    note(old, NULL, ALLOCATOR_MREMAP);
    void *start = next_mremap(addr, old_len, new_len, flags, wanted);
    note(start == MAP_FAILED ? old : pages_at(start, new_len), &CALLER(), ALLOCATOR_MREMAP);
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
