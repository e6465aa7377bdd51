#include "ledger/writer/writer.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/folder.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

#define HEADER_BYTES align_up(sizeof(struct ledger_header), PAGE_BYTES)

enum {
    EXTENSION_BYTES = 256 << 10
};

/* A program that was not followed may have passed on a setting whose descriptor is long gone. */
static bool is_control(long fd)
{
    uint64_t magic = 0;
    RAW_SYSCALL(pread64, fd, (long)&magic, sizeof magic, 0);
    return magic == LEDGER_MAGIC;
}

bool ledger_writer_join(struct ledger_writer *writer, const char *setting)
{
    long fd = (long)text_take_number(&setting);
    bool is_inherited = *setting == ':';
    text_copy(writer->folder, sizeof writer->folder, is_inherited ? setting + 1 : setting);
    if (!is_inherited || !is_control(fd))
        fd = folder_open(writer, LEDGER_CONTROL_NAME, 0);
    long address =
        footprint_map(0, sizeof *writer->control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    RAW_SYSCALL(close, fd);
    if (address >= 0 && ledger_is_served((struct ledger_control *)address))
        writer->control = (struct ledger_control *)address;
    else if (address >= 0)
        footprint_unmap(range_at(address, sizeof *writer->control), false);
    return writer->control != NULL;
}

uint64_t ledger_writer_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    RAW_SYSCALL(getrlimit, resource, (long)&limit);
    return limit.rlim_cur;
}

/* The file is sparse, but its whole length counts against `ulimit -f`. */
static void plan_arrays(struct ledger_writer *writer, enum ledger_probe probe)
{
    static const uint32_t least[] = {32, 128, 4096, 512, 64, 65536, 65536};
    uint64_t room = ledger_writer_limit(RLIMIT_FSIZE);
    for (unsigned shift = 0; shift < 16; shift++) {
        writer->file_bytes = HEADER_BYTES;
        for (unsigned i = 0; i < LEDGER_ARRAY_COUNT; i++) {
            writer->offsets[i] = writer->file_bytes;
            writer->capacities[i] = max_u64(ledger_most_items(i) >> shift, least[i]);
            if (i >= LEDGER_SLOTS && probe != PROBE_USAGE && probe != PROBE_MASSIF)
                writer->capacities[i] = 0;
            writer->file_bytes +=
                align_up(writer->capacities[i] * ledger_item_bytes(i), PAGE_BYTES);
        }
        if (writer->file_bytes <= room)
            break;
    }
}

long ledger_writer_create_file(const struct ledger_writer *writer, const char *prefix,
                               uint64_t bytes, uint32_t *number)
{
    if (bytes > ledger_writer_limit(RLIMIT_FSIZE))
        return -EFBIG; /* before the kernel can answer with SIGXFSZ */
    *number = ++writer->control->file_count;
    long fd = folder_open(writer, prefix, *number);
    if (fd < 0)
        return fd;
    long result = RAW_SYSCALL(ftruncate, fd, bytes);
    if (result < 0)
        RAW_SYSCALL(close, fd);
    return result < 0 ? result : fd;
}

static long map_part(const struct ledger_writer *writer, long fd, uint64_t base, struct range part,
                     int protection)
{
    uint64_t bytes = range_size(part);
    int placing = writer->header ? MAP_FIXED : base ? MAP_FIXED_NOREPLACE : 0;
    long address = footprint_call(SYS_mmap, (const long[6]){base + part.start, bytes, protection,
                                                            MAP_SHARED | placing, fd, part.start});
    if (address >= 0 && !writer->header)
        footprint_add(bytes, false);
    if (address >= 0)
        RAW_SYSCALL(madvise, address, bytes, MADV_DONTDUMP);
    return address;
}

/* Under a tight limit, each array is mapped only as far as it is in use. */
static long map_used_parts(struct ledger_writer *writer, long fd)
{
    uint64_t base = (uintptr_t)writer->header ?: private_take_addresses(writer->file_bytes);
    const int protection = PROT_READ | PROT_WRITE;
    long result =
        base ? map_part(writer, fd, base, (struct range){0, HEADER_BYTES}, protection) : -ENOMEM;
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT && writer->capacities[i] && result >= 0; i++) {
        writer->mapped_bytes[i] = max_u64(writer->mapped_bytes[i], PAGE_BYTES);
        struct range part = range_at(writer->offsets[i], writer->mapped_bytes[i]);
        result = map_part(writer, fd, base, part, protection);
    }
    return result < 0 ? result : (long)base;
}

/* Closes @fd. Unused parts stay inaccessible, or mlockall would fill them. */
static long map_file(struct ledger_writer *writer, long fd)
{
    long address = footprint_is_tight()
                       ? map_used_parts(writer, fd)
                       : map_part(writer, fd, (uintptr_t)writer->header,
                                  (struct range){0, writer->file_bytes}, PROT_NONE);
    RAW_SYSCALL(close, fd);
    return address;
}

/* A thread that loses a race maps the same pages again, which does no harm. */
static long extend(struct ledger_writer *writer, enum ledger_array array, uint32_t end)
{
    uint64_t base = (uintptr_t)writer->header + writer->offsets[array];
    uint64_t mapped = writer->mapped_bytes[array], item_bytes = ledger_item_bytes(array);
    if (!footprint_is_tight() || end * item_bytes <= mapped)
        return 0;
    uint64_t wanted = min_u64(align_up(end * item_bytes, EXTENSION_BYTES),
                              align_up(writer->capacities[array] * item_bytes, PAGE_BYTES));
    long result = footprint_extend(base + mapped, base + wanted);
    while (result == 0 && mapped < wanted)
        if (atomic_compare_exchange_weak(&writer->mapped_bytes[array], &mapped, wanted))
            break;
    return result;
}

/* Opens up the pages from @open_from to @end, and gives those from @start their memory now, since a
 * later touch on a full filesystem would be a SIGBUS. Returns 0, or minus the error. */
static long commit(uint64_t open_from, uint64_t start, uint64_t end)
{
    start = align_down(start, PAGE_BYTES);
    long result = RAW_SYSCALL(mprotect, open_from, end - open_from, PROT_READ | PROT_WRITE);
    if (result == 0)
        result = RAW_SYSCALL(madvise, start, end - start, MADV_POPULATE_WRITE);
    return result == -EFAULT ? -ENOSPC : result;
}

static long commit_items(struct ledger_writer *writer, enum ledger_array array, uint32_t first,
                         uint32_t end)
{
    uint64_t base = (uintptr_t)writer->header + writer->offsets[array];
    return extend(writer, array, end)
               ?: commit(base, base + first * ledger_item_bytes(array),
                         base + end * ledger_item_bytes(array));
}

static long create_file(struct ledger_writer *writer)
{
    return ledger_writer_create_file(writer, LEDGER_PREFIX, writer->file_bytes,
                                     &writer->unpublished_number);
}

long ledger_writer_open(struct ledger_writer *writer, enum ledger_probe probe)
{
    plan_arrays(writer, probe);
    long fd = create_file(writer);
    long address = fd < 0 ? fd : map_file(writer, fd);
    long result = address < 0 ? address : commit(address, address, address + HEADER_BYTES);
    if (result < 0 && address >= 0 && !footprint_is_tight())
        footprint_unmap(range_at(address, writer->file_bytes), false);
    if (result < 0)
        return result;
    writer->header = (struct ledger_header *)address;
    writer->modules = (struct ledger_module *)(address + writer->offsets[LEDGER_MODULES]);
    writer->threads = (struct ledger_thread *)(address + writer->offsets[LEDGER_THREADS]);
    writer->nodes = (struct ledger_node *)(address + writer->offsets[LEDGER_NODES]);
    writer->sites = (struct ledger_site *)(address + writer->offsets[LEDGER_SITES]);
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT; i++) {
        writer->header->arrays[i].offset = writer->offsets[i];
        writer->claimed[i] = 1;
    }
    writer->header->probe = probe;
    return 0;
}

static long copy_part(const struct ledger_writer *writer, long fd, uint64_t offset, uint64_t bytes)
{
    long base = (long)writer->header;
    /* Another thread of the parent may have claimed pages that it had not yet opened. */
    RAW_SYSCALL(mprotect, base + align_down(offset, PAGE_BYTES), bytes, PROT_READ);
    while (bytes) {
        long written = RAW_SYSCALL(pwrite64, fd, base + offset, bytes, offset);
        if (written < 0 && written != -EINTR)
            return written;
        if (written > 0)
            offset += written, bytes -= written;
    }
    return 0;
}

static void reset_counters(struct ledger_writer *writer)
{
    for (uint32_t i = 0; i < writer->claimed[LEDGER_SITES]; i++) {
        struct ledger_site *site = &writer->sites[i];
        *site = (struct ledger_site){.thread = site->thread,
                                     .allocator = site->allocator,
                                     .alignment_order = site->alignment_order,
                                     .node = site->node,
                                     .usage.was_mixed =
                                         site->usage.was_mixed || site->usage.has_mixed_sizes};
    }
    for (uint32_t i = 0; i < writer->claimed[LEDGER_THREADS]; i++)
        writer->threads[i].change_count = 0;
    struct ledger_header *header = writer->header;
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT; i++)
        header->arrays[i].count = writer->claimed[i];
    header->forked = true;
    header->has_ended = header->waiting_count = header->has_known_child = 0;
    header->warnings.bytes = 0;
    header->check.dropped_errors = 0;
    header->usage = (struct usage_section){0};
    header->attention &= LEDGER_STOPPED;
    header->reserved_bytes = header->peak_bytes = 0;
    for (unsigned i = 0; i < LEDGER_CREDITORS; i++)
        header->credits[i].bytes = 0;
    header->clock_us = writer->control->clock_us;
}

long ledger_writer_reopen(struct ledger_writer *writer)
{
    writer->number = 0;
    long fd = create_file(writer);
    if (fd < 0)
        return fd;
    for (unsigned i = LEDGER_ERRORS; i < LEDGER_ARRAY_COUNT; i++)
        writer->claimed[i] = 1;
    size_t magic_bytes = sizeof writer->header->magic;
    long result = copy_part(writer, fd, magic_bytes, HEADER_BYTES - magic_bytes);
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT && result == 0; i++) {
        writer->claimed[i] = min_u64(writer->claimed[i], writer->capacities[i]);
        result = extend(writer, i, writer->claimed[i]);
        if (i < LEDGER_ERRORS && result == 0) /* the later arrays start empty */
            result = copy_part(writer, fd, writer->offsets[i],
                               writer->claimed[i] * ledger_item_bytes(i));
    }
    long address = map_file(writer, fd);
    if (result == 0)
        result = address < 0 ? address : commit(address, address, address + HEADER_BYTES);
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT && result == 0; i++)
        result = commit_items(writer, i, 0, writer->claimed[i]);
    if (result < 0)
        return result;
    reset_counters(writer);
    return 0;
}

void ledger_writer_publish(struct ledger_writer *writer)
{
    struct ledger_header *header = writer->header;
    header->pid = RAW_SYSCALL(getpid, 0);
    header->parent_pid = RAW_SYSCALL(getppid, 0);
    uint64_t now_us = writer->control->clock_us;
    header->start_us = now_us;
    header->clock_us = now_us;
    header->peak_time_us = now_us;
    header->stamp = max_u64(header->stamp, ledger_stamp_at(header->start_us));
    header->mark_bytes = writer->control->watches_peak;
    header->magic = LEDGER_MAGIC;
    writer->number = writer->unpublished_number;
}

uint32_t ledger_writer_claim(struct ledger_writer *writer, enum ledger_array array, uint32_t count)
{
    uint32_t first = atomic_fetch_add(&writer->claimed[array], count), end = first + count;
    long result =
        end > writer->capacities[array] ? -EOVERFLOW : commit_items(writer, array, first, end);
    if (result < 0) {
        ledger_writer_stop(writer, (int)-result);
        return 0;
    }
    _Atomic uint32_t *shared = &writer->header->arrays[array].count;
    for (uint32_t known = *shared; known < end;)
        if (atomic_compare_exchange_weak(shared, &known, end))
            break;
    return first;
}

void ledger_writer_stop(struct ledger_writer *writer, int error_number)
{
    writer->header->stopped_errno = error_number;
    writer->header->attention |= LEDGER_STOPPED;
}
