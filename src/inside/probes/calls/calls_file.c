#include "probes/calls/calls_file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "probes/common.h"

enum {
    /* The first threads each keep an area, so that reports can tell them apart. */
    DISTINCT_THREADS = 256,
    READ_WRITE = PROT_READ | PROT_WRITE,
    PRIVATE_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

struct cost_file *calls_file;

/* The child of a fork relies on these, not on the header, which its parent goes on changing. */
static uint32_t record_count, slot_end = COST_FIRST_SLOT;
static uint32_t area_count, area_capacity;
static uint32_t free_areas[COST_AREAS_MAX], free_count;
static struct map records_by_frame;
static bool has_overflowed;
static _Atomic bool has_lost_page;

/* The file is sparse, but its whole length counts against `ulimit -f` and `ulimit -v`. */
static uint32_t affordable_areas(void)
{
    uint64_t room = min_u64(ledger_writer_limit(RLIMIT_FSIZE), ledger_writer_limit(RLIMIT_AS) / 4);
    return room < cost_area_offset(0)
               ? 0
               : min_u64((room - cost_area_offset(0)) / COST_AREA_BYTES, COST_AREAS_MAX);
}

/* Returns the address, or minus the error. */
static long map_new_file(uint32_t areas)
{
    if (!areas)
        return -EFBIG;
    long fd = ledger_writer_create_file(&process.ledger, COSTS_PREFIX, cost_area_offset(areas),
                                        &process.ledger.header->calls.file_number);
    if (fd < 0)
        return fd;
    long result = RAW_SYSCALL(mmap, 0, cost_area_offset(areas), READ_WRITE, MAP_SHARED, fd, 0);
    RAW_SYSCALL(close, fd);
    if (result >= 0)
        RAW_SYSCALL(madvise, result, cost_area_offset(areas), MADV_DONTDUMP);
    return result;
}

bool calls_file_open(void)
{
    uint32_t areas = affordable_areas();
    long address = map_new_file(areas);
    if (address < 0) {
        process_give_up(OBSTACLE_LEDGER, (int)-address);
        return false;
    }
    calls_file = (struct cost_file *)address;
    area_capacity = areas;
    return true;
}

static bool is_in_file(uint64_t address)
{
    if (address - (uintptr_t)calls_file < cost_area_offset(0))
        return true;
    for (struct engine_thread *thread = threads; thread; thread = thread->older)
        if (address - (uintptr_t)thread_probe_area(thread) < COST_AREA_BYTES)
            return true;
    return false;
}

bool calls_file_replace_page(uint64_t address)
{
    if (!is_in_file(address))
        return false;
    has_lost_page = true;
    if (process.has_ledger)
        ledger_writer_stop(&process.ledger, ENOSPC);
    if (RAW_SYSCALL(mmap, align_down(address, PAGE_BYTES), PAGE_BYTES, READ_WRITE,
                    PRIVATE_FLAGS | MAP_FIXED, -1, 0) < 0)
        message_fatal("the run's folder is full, and so is the address space");
    return true;
}

/* dowse is not told of records that may lie on a private page. */
static void publish_records(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (!has_lost_page)
        atomic_store_explicit(&calls_file->record_count, record_count, memory_order_release);
}

void calls_file_reopen(bool is_recorded)
{
    struct cost_file *parents = calls_file;
    uint64_t parents_bytes = cost_area_offset(area_capacity);
    has_lost_page = false;
    if (!is_recorded || !calls_file_open()) {
        long address = RAW_SYSCALL(mmap, 0, cost_area_offset(0), READ_WRITE, PRIVATE_FLAGS, -1, 0);
        if (address < 0)
            message_fatal("out of address space");
        calls_file = (struct cost_file *)address;
        area_capacity = 0;
    }
    memcpy(calls_file->records, parents->records, record_count * sizeof *parents->records);
    publish_records();
    area_count = free_count = 0;
    RAW_SYSCALL(munmap, (long)parents, parents_bytes);
}

void calls_file_overflow(void)
{
    if (!__atomic_exchange_n(&has_overflowed, true, __ATOMIC_RELAXED))
        process_warn("Some counts are missing: the program has more code, or more threads at once, "
                     "than there is room for.");
}

uint32_t calls_file_add(const struct cost_record *wanted)
{
    uint32_t next_end = slot_end + cost_slot_bytes(wanted->kind);
    if (record_count == COST_RECORDS_MAX || next_end > COST_SLOTS_END) {
        calls_file_overflow();
        return NO_INDEX;
    }
    calls_file->records[record_count] = *wanted;
    calls_file->records[record_count].slot = slot_end;
    slot_end = next_end;
    record_count++;
    publish_records();
    return record_count - 1;
}

uint32_t calls_file_intern(const struct cost_record *wanted)
{
    uint64_t lengths[2];
    __builtin_memcpy(lengths, wanted->lengths, sizeof lengths);
    uint32_t number, subkey = hash_u64(hash_u64(lengths[0] + wanted->kind) + lengths[1]);
    /* Code that changes may have other instructions at one address, and their hashes may agree. */
    for (; (number = map_find(&records_by_frame, wanted->frame, subkey)) != NO_INDEX; subkey++) {
        const struct cost_record *known = &calls_file->records[number];
        if (known->kind == wanted->kind && memcmp(known->lengths, lengths, sizeof lengths) == 0)
            return number;
    }
    if ((number = calls_file_add(wanted)) != NO_INDEX)
        engine_map_set(&records_by_frame, wanted->frame, subkey, number);
    return number;
}

static uint32_t take_area(void)
{
    if (free_count && (area_count > DISTINCT_THREADS || area_count == area_capacity))
        return free_areas[--free_count];
    if (area_count < area_capacity)
        return (calls_file->area_count = ++area_count) - 1;
    calls_file_overflow();
    return NO_INDEX;
}

uint32_t calls_file_attach(struct engine_thread *thread)
{
    uint32_t area = thread->is_guest || has_lost_page ? NO_INDEX : take_area();
    long start = (long)thread_probe_area(thread) + PAGE_BYTES, bytes = COST_AREA_BYTES - PAGE_BYTES;
    /* With an old size of 0, mremap maps the same pages again, and needs no descriptor. */
    long result =
        area == NO_INDEX
            ? RAW_SYSCALL(mmap, start, bytes, READ_WRITE, PRIVATE_FLAGS | MAP_FIXED, -1, 0)
            : RAW_SYSCALL(mremap, (long)calls_file + cost_area_offset(area) + PAGE_BYTES, 0, bytes,
                          MREMAP_MAYMOVE | MREMAP_FIXED, start);
    if (result < 0)
        message_fatal("out of address space");
    return area;
}

void calls_file_detach(uint32_t area)
{
    if (area != NO_INDEX && (area >= DISTINCT_THREADS || area >= area_capacity / 2))
        free_areas[free_count++] = area;
}
