#include "target/residency.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/ranges.h"
#include "target/pagemap.h"

/* Looking at each page of a sparse mapping this long would take seconds. */
#define LONGEST_WALK_BYTES (UINT64_C(64) << 30)
#define SHORT_WALK_BYTES (UINT64_C(16) << 20)

struct mapping_use {
    struct range range;
    uint64_t resident_bytes, shared_bytes;
};

/* A page that has only been read is the kernel's one page of zeros: present, but not counted.
 * Returns how many of the @left_bytes it has not found in @range. */
static uint64_t walk_pages(int pagemap, const struct mapping_use *use, struct range range,
                           uint64_t left_bytes, struct range_vector *pages)
{
    uint64_t wanted = PAGEMAP_PRESENT | (use->shared_bytes ? 0 : PAGEMAP_EXCLUSIVE);
    uint64_t entries[2048];
    for (uint64_t page = range.start; left_bytes && page < range.end;) {
        size_t bytes = min_u64(sizeof entries, (range.end - page) / PAGE_BYTES * 8);
        ssize_t got = pread(pagemap, entries, bytes, (off_t)(page / PAGE_BYTES * 8));
        if (got <= 0)
            break;
        for (size_t i = 0; left_bytes && i < (size_t)got / 8; i++, page += PAGE_BYTES) {
            if ((entries[i] & wanted) == wanted) {
                ranges_append(pages, range_at(page, PAGE_BYTES));
                left_bytes -= PAGE_BYTES;
            }
        }
    }
    return left_bytes;
}

static void add_pages(int pagemap, const struct mapping_use *use, struct range_vector *pages)
{
    struct range range = use->range;
    uint64_t left_bytes = use->resident_bytes;
    bool is_sparse = range_size(range) > SHORT_WALK_BYTES + left_bytes * 16;
    if (left_bytes && is_sparse && pagemap_can_skip(pagemap)) {
        SCOPED(range_vector_deinit) struct range_vector used = {0};
        pagemap_used_ranges(pagemap, range, true, &used);
        VECTOR_EACH (part, &used)
            left_bytes = walk_pages(pagemap, use, *part, left_bytes, pages);
    } else if (left_bytes == range_size(range) ||
               range_size(range) > LONGEST_WALK_BYTES + left_bytes * 16) {
        ranges_append(pages, range_at(range.start, left_bytes));
    } else {
        walk_pages(pagemap, use, range, left_bytes, pages);
    }
}

static uint64_t field_bytes(const char *line, const char *name)
{
    const char *kilobytes = after_prefix(line, name);
    return kilobytes ? strtoull(kilobytes, NULL, 10) << 10 : 0;
}

struct error *residency_read(pid_t pid, struct residency *out)
{
    AUTO(free) char *smaps = memory_format("/proc/%d/smaps", pid);
    AUTO(free) char *pagemap_path = memory_format("/proc/%d/pagemap", pid);
    AUTO(close) int pagemap = open(pagemap_path, O_RDONLY | O_CLOEXEC);
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct error *error =
        pagemap < 0 ? error_errno("%s", pagemap_path) : buffer_read_file(&text, smaps);
    if (error)
        return error;
    struct mapping_use use = {0};
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n"));) {
        use.resident_bytes += field_bytes(line, "Rss:");
        use.shared_bytes += field_bytes(line, "Shared_Clean:") + field_bytes(line, "Shared_Dirty:");
        if (starts_with(line, "VmFlags:")) { /* a mapping's last line */
            add_pages(pagemap, &use, &out->pages);
            out->kernel_bytes += use.resident_bytes;
            use = (struct mapping_use){0};
        } else if (!use.range.end) {
            sscanf(line, "%" SCNx64 "-%" SCNx64, &use.range.start, &use.range.end);
        }
    }
    return NULL;
}

/* Most pages that hold something show it in their first words. */
static bool is_filled(const struct target *target, struct range page)
{
    static const uint8_t zeros[PAGE_BYTES];
    uint8_t bytes[PAGE_BYTES];
    size_t count = target_read(target, page.start, bytes, min_u64(range_size(page), 64));
    return memcmp(bytes, zeros, count) != 0 ||
           memcmp(bytes, zeros, target_read(target, page.start, bytes, range_size(page))) != 0;
}

void residency_find_filled(const struct target *target, struct range range,
                           struct range_vector *out)
{
    while (range.start < range.end) {
        uint64_t bytes = min_u64(PAGE_BYTES - range.start % PAGE_BYTES, range_size(range));
        if (is_filled(target, range_at(range.start, bytes)))
            ranges_append(out, range_at(range.start, bytes));
        range.start += bytes;
    }
}

void residency_estimate(const struct target *target, struct residency *out)
{
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    VECTOR_EACH (mapping, &target->mappings)
        target_used_ranges(target, mapping->range, &used);
    ranges_normalise(&used);
    VECTOR_EACH (range, &used)
        residency_find_filled(target, *range, &out->pages);
    out->kernel_bytes = ranges_size(&out->pages);
}

void residency_deinit(struct residency *residency)
{
    range_vector_deinit(&residency->pages);
}
