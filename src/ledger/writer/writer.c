#include "ledger/writer/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/syscall.h"

#define HEADER_BYTES align_up(sizeof(struct ledger_header), PAGE_BYTES)

static char *append(char *end, const char *text)
{
    while ((*end = *text++))
        end++;
    return end;
}

void ledger_writer_path(const struct ledger_writer *writer, const char *prefix, uint32_t number,
                        char out[LEDGER_PATH_BYTES])
{
    char digits[11] = {0}, *first = digits + 10;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    append(append(append(out, writer->folder), prefix), first);
}

static struct ledger_control *map_control(const char *folder)
{
    char path[LEDGER_PATH_BYTES];
    append(append(path, folder), LEDGER_CONTROL_NAME);
    long fd = RAW_SYSCALL(open, (long)path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    long address = RAW_SYSCALL(mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    RAW_SYSCALL(close, fd);
    struct ledger_control *control = (struct ledger_control *)address;
    return address >= 0 && control->magic == LEDGER_MAGIC ? control : NULL;
}

static uint64_t limit_of(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    RAW_SYSCALL(getrlimit, resource, (long)&limit);
    return limit.rlim_cur;
}

/* The file is sparse, but its whole length counts against `ulimit -f` and `ulimit -v`. */
static void plan_arrays(struct ledger_writer *writer)
{
    static const uint32_t least[] = {32, 128, 4096, 512, 64, 65536, 65536};
    uint64_t room = min_u64(limit_of(RLIMIT_FSIZE), limit_of(RLIMIT_AS) / 16);
    for (unsigned shift = 0; shift < 16; shift++) {
        writer->file_bytes = HEADER_BYTES;
        for (unsigned i = 0; i < LEDGER_ARRAY_COUNT; i++) {
            writer->offsets[i] = writer->file_bytes;
            writer->capacities[i] = max_u64(ledger_most_items(i) >> shift, least[i]);
            if (i >= LEDGER_SLOTS && !writer->control->counts_usage)
                writer->capacities[i] = 0;
            writer->file_bytes +=
                align_up(writer->capacities[i] * ledger_item_bytes(i), PAGE_BYTES);
        }
        if (writer->file_bytes <= room)
            break;
    }
}

/* Returns a descriptor, or minus the error. */
static long create_file(const struct ledger_writer *writer)
{
    if (writer->file_bytes > limit_of(RLIMIT_FSIZE))
        return -EFBIG; /* before the kernel can answer with SIGXFSZ */
    char path[LEDGER_PATH_BYTES];
    ledger_writer_path(writer, LEDGER_PREFIX, atomic_fetch_add(&writer->control->ledger_count, 1),
                       path);
    long fd = RAW_SYSCALL(open, (long)path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fd;
    RAW_SYSCALL(fchmod, fd, 0600); /* whatever the program's umask */
    long result = RAW_SYSCALL(ftruncate, fd, writer->file_bytes);
    if (result < 0)
        RAW_SYSCALL(close, fd);
    return result < 0 ? result : fd;
}

/* Closes @fd. Unused parts stay inaccessible, or mlockall would fill them. */
static long map_file(const struct ledger_writer *writer, long fd)
{
    long address = RAW_SYSCALL(mmap, (long)writer->header, writer->file_bytes, PROT_NONE,
                               MAP_SHARED | (writer->header ? MAP_FIXED : 0), fd, 0);
    RAW_SYSCALL(close, fd);
    if (address >= 0)
        RAW_SYSCALL(madvise, address, writer->file_bytes, MADV_DONTDUMP);
    return address;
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

static long commit_items(const struct ledger_writer *writer, enum ledger_array array,
                         uint32_t first, uint32_t end)
{
    uint64_t base = (uintptr_t)writer->header + writer->offsets[array];
    return commit(base, base + first * ledger_item_bytes(array),
                  base + end * ledger_item_bytes(array));
}

static bool fail(const struct ledger_writer *writer, long result)
{
    writer->control->failed_errno = -result;
    writer->control->failed_pid = RAW_SYSCALL(getpid, 0);
    return false;
}

bool ledger_writer_open(struct ledger_writer *writer, const char *folder)
{
    if (strlen(folder) > LEDGER_PATH_BYTES - 32)
        return false;
    append(append(writer->folder, folder), "/");
    writer->control = map_control(writer->folder);
    if (!writer->control || !ledger_is_served(writer->control))
        return false;
    if (writer->control->skips_execs && writer->control->ledger_count) {
        ledger_writer_expect(writer, false);
        return false;
    }
    plan_arrays(writer);
    long fd = create_file(writer);
    long address = fd < 0 ? fd : map_file(writer, fd);
    long result = address < 0 ? address : commit(address, address, address + HEADER_BYTES);
    if (result < 0)
        return fail(writer, result);
    writer->header = (struct ledger_header *)address;
    writer->modules = (struct ledger_module *)(address + writer->offsets[LEDGER_MODULES]);
    writer->threads = (struct ledger_thread *)(address + writer->offsets[LEDGER_THREADS]);
    writer->nodes = (struct ledger_node *)(address + writer->offsets[LEDGER_NODES]);
    writer->sites = (struct ledger_site *)(address + writer->offsets[LEDGER_SITES]);
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT; i++) {
        writer->header->arrays[i].offset = writer->offsets[i];
        writer->claimed[i] = 1;
    }
    return true;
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
        *site = (struct ledger_site){
            .thread = site->thread, .allocator = site->allocator, .node = site->node};
    }
    for (uint32_t i = 0; i < writer->claimed[LEDGER_THREADS]; i++)
        writer->threads[i].change_count = 0;
    struct ledger_header *header = writer->header;
    writer->claimed[LEDGER_ERRORS] = 1;
    header->dropped_errors = 0;
    header->asked_error = 0;
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT; i++)
        header->arrays[i].count = writer->claimed[i];
    header->forked = true;
    header->request = LEDGER_NO_REQUEST;
    header->gate &= ~LEDGER_HOLD;
    header->reserved_bytes = header->peak_bytes = 0;
    for (unsigned i = 0; i < LEDGER_CREDITORS; i++)
        header->credits[i].bytes = 0;
    header->clock_us = writer->control->clock_us;
}

bool ledger_writer_reopen(struct ledger_writer *writer)
{
    if (!ledger_is_served(writer->control))
        return false;
    long fd = create_file(writer);
    if (fd < 0)
        return fail(writer, fd);
    size_t magic_bytes = sizeof writer->header->magic;
    long result = copy_part(writer, fd, magic_bytes, HEADER_BYTES - magic_bytes);
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT && result == 0; i++) {
        writer->claimed[i] = min_u64(writer->claimed[i], writer->capacities[i]);
        result =
            copy_part(writer, fd, writer->offsets[i], writer->claimed[i] * ledger_item_bytes(i));
    }
    long address = map_file(writer, fd);
    if (result == 0)
        result = address < 0 ? address : commit(address, address, address + HEADER_BYTES);
    for (unsigned i = 0; i < LEDGER_ARRAY_COUNT && result == 0; i++)
        result = commit_items(writer, i, 0, writer->claimed[i]);
    if (result < 0)
        return fail(writer, result);
    reset_counters(writer);
    return true;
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
    header->gate &= ~(LEDGER_RISEN | LEDGER_AWAITED);
    header->mark_bytes = writer->control->watches_peak;
    header->magic = LEDGER_MAGIC;
    ledger_writer_ring(writer);
    ledger_writer_expect(writer, false);
}

void ledger_writer_expect(const struct ledger_writer *writer, bool more)
{
    struct ledger_control *control = writer->control;
    if (more) {
        control->expected_us = control->clock_us;
        control->expected_count++;
        return;
    }
    for (uint32_t count = control->expected_count; count;)
        if (atomic_compare_exchange_weak(&control->expected_count, &count, count - 1))
            break;
}

void ledger_writer_admit_dowse(const struct ledger_writer *writer)
{
    RAW_SYSCALL(prctl, PR_SET_PTRACER, writer->control->dowse_pid);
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
    writer->header->gate |= LEDGER_STOPPED;
}

void ledger_writer_ring(const struct ledger_writer *writer)
{
    writer->control->doorbell++;
    RAW_SYSCALL(futex, (long)&writer->control->doorbell, FUTEX_WAKE, 1);
}

void ledger_writer_wait(const struct ledger_writer *writer, _Atomic uint32_t *word, uint32_t value)
{
    const struct timespec pause = {.tv_nsec = 100L * 1000 * 1000};
    while (*word == value && ledger_is_served(writer->control))
        RAW_SYSCALL(futex, (long)word, FUTEX_WAIT, value, (long)&pause);
}

void ledger_writer_await_snapshot(const struct ledger_writer *writer)
{
    uint32_t risen = LEDGER_RISEN;
    if (atomic_compare_exchange_strong(&writer->header->gate, &risen, risen | LEDGER_AWAITED))
        ledger_writer_ring(writer);
    ledger_writer_wait(writer, &writer->header->gate, LEDGER_RISEN | LEDGER_AWAITED);
}
