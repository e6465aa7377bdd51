/* The formats are those of the kernel's Documentation/admin-guide/mm/pagemap.rst. */
#include "target/pagemap.h"

#include <sys/ioctl.h>
#include <unistd.h>

/* PAGEMAP_SCAN, which Linux has from 6.7 on. It steps over what was never touched, where reading
 * the entries takes over a second for each terabyte that a program has reserved. */
struct scan_request {
    uint64_t bytes, flags;
    struct range range;
    uint64_t reached, runs, most_runs, most_pages;
    uint64_t inverted, all_of, any_of, reported;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)

struct scan_run {
    struct range range;
    uint64_t categories;
};

enum {
    SCAN_OF_FILE = 1 << 2,
    SCAN_PRESENT = 1 << 3,
    SCAN_SWAPPED = 1 << 4,
};

struct collector {
    struct range wanted;
    struct range_vector *out;
    size_t first;
    bool with_files;
};

static void collect(const struct collector *collector, struct range pages)
{
    struct range_vector *out = collector->out;
    struct range part = range_common(pages, collector->wanted);
    if (part.start >= part.end)
        return;
    /* A scan that had to pause may report its last pages again. */
    if (out->count > collector->first && out->items[out->count - 1].end >= part.start)
        out->items[out->count - 1].end = max_u64(out->items[out->count - 1].end, part.end);
    else
        range_vector_push(out, part);
}

/* Returns how far it came. */
static uint64_t scan(int pagemap, const struct collector *collector, struct range pages)
{
    struct scan_run runs[256];
    while (pages.start < pages.end) {
        struct scan_request request = {.bytes = sizeof request,
                                       .range = pages,
                                       .runs = (uintptr_t)runs,
                                       .most_runs = ARRAY_COUNT(runs),
                                       .inverted = SCAN_OF_FILE,
                                       .all_of = collector->with_files ? 0 : SCAN_OF_FILE,
                                       .any_of = SCAN_PRESENT | SCAN_SWAPPED};
        int count = ioctl(pagemap, SCAN_PAGES, &request);
        if (count < 0)
            break;
        for (int i = 0; i < count; i++)
            collect(collector, runs[i].range);
        pages.start = request.reached;
    }
    return pages.start;
}

bool pagemap_can_skip(int pagemap)
{
    struct scan_request nothing = {.bytes = sizeof nothing};
    return ioctl(pagemap, SCAN_PAGES, &nothing) >= 0;
}

void pagemap_used_ranges(int pagemap, struct range range, bool with_files, struct range_vector *out)
{
    const struct collector collector = {range, out, out->count, with_files};
    struct range pages = {align_down(range.start, PAGE_BYTES), align_up(range.end, PAGE_BYTES)};
    uint64_t entries[2048];
    uint64_t page = range_size(pages) > PAGEMAP_LONGEST_LOOK_BYTES
                        ? scan(pagemap, &collector, pages)
                        : pages.start;
    while (page < pages.end) {
        size_t count = min_u64(ARRAY_COUNT(entries), (pages.end - page) / PAGE_BYTES);
        ssize_t got = pread(pagemap, entries, count * 8, (off_t)(page / PAGE_BYTES * 8));
        for (size_t i = 0; i < count; i++, page += PAGE_BYTES)
            if ((ssize_t)(i * 8) >= got || (entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED) &&
                                            (with_files || !(entries[i] & PAGEMAP_OF_FILE))))
                collect(&collector, range_at(page, PAGE_BYTES));
    }
}

bool pagemap_has_inherited_pages(int pagemap, struct range range)
{
    uint64_t entries[PAGEMAP_LONGEST_LOOK_BYTES / PAGE_BYTES + 1], first = range.start / PAGE_BYTES;
    size_t count = (range.end - 1) / PAGE_BYTES - first + 1;
    ssize_t got = pread(pagemap, entries, count * 8, (off_t)(first * 8));
    for (ssize_t i = 0; i < got / 8; i++)
        if ((entries[i] & (PAGEMAP_PRESENT | PAGEMAP_OF_FILE | PAGEMAP_EXCLUSIVE)) ==
            PAGEMAP_PRESENT)
            return true;
    return false;
}
