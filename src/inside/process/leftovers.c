#include "process/leftovers.h"

#include <stdatomic.h>
#include <string.h>

#include "arch/x86_64/sizes.h"
#include "base/syscall.h"

enum {
    PAGES_ASKED_AT_ONCE = 256,
    /* So few pages take less time to clear than to ask the kernel about. */
    MOST_REMEMBERED_PAGES = 16,
    REMEMBERED_SLOTS = 4096,
    /* If the kernel will not say what is resident, the rest of a large block stays as it is. */
    BLINDLY_CLEARED_BYTES = 32 << 10,
};

/* The numbers of some pages that were resident. If the allocator has given one back since, it is
 * made resident again, so the whole process can have REMEMBERED_SLOTS pages too many. */
static _Atomic uint64_t remembered[REMEMBERED_SLOTS];

static bool is_remembered(uint64_t page)
{
    return atomic_load_explicit(&remembered[page % REMEMBERED_SLOTS], memory_order_relaxed) == page;
}

/* glibc has written a chunk's header on each side of a block. */
static bool is_known_resident(struct range range, bool is_glibc)
{
    if (range_size(range) > MOST_REMEMBERED_PAGES * PAGE_BYTES)
        return false;
    if (is_glibc)
        range =
            (struct range){align_up(range.start, PAGE_BYTES), align_down(range.end, PAGE_BYTES)};
    for (uint64_t page = range.start / PAGE_BYTES; page * PAGE_BYTES < range.end; page++)
        if (!is_remembered(page))
            return false;
    return true;
}

/* A page that has only been read counts as resident, but takes no memory until it is written. */
static bool clear_if_written(char *start, size_t bytes)
{
    if (!*start && memcmp(start, start + 1, bytes - 1) == 0)
        return false;
    memset(start, 0, bytes);
    return true;
}

/* A page that is not in memory has had no owner, and is left so. */
static bool ask_and_clear(struct range range)
{
    uint8_t is_resident[PAGES_ASKED_AT_ONCE];
    for (size_t i = 0; range.start < range.end; i = (i + 1) % PAGES_ASKED_AT_ONCE) {
        uint64_t page = range.start / PAGE_BYTES, start = page * PAGE_BYTES;
        uint64_t next = min_u64(start + PAGE_BYTES, range.end);
        uint64_t asked_bytes = min_u64(range.end - start, PAGES_ASKED_AT_ONCE * PAGE_BYTES);
        if (i == 0 && RAW_SYSCALL(mincore, start, asked_bytes, (long)is_resident) != 0)
            return false;
        if (is_resident[i] & 1 && clear_if_written((char *)range.start, next - range.start))
            atomic_store_explicit(&remembered[page % REMEMBERED_SLOTS], page, memory_order_relaxed);
        range.start = next;
    }
    return true;
}

void leftovers_clear(struct range range, bool is_glibc)
{
    uint64_t bytes = range_size(range);
    if (is_known_resident(range, is_glibc))
        memset((void *)range.start, 0, bytes);
    else if (!ask_and_clear(range))
        memset((void *)range.start, 0, min_u64(bytes, BLINDLY_CLEARED_BYTES));
}
