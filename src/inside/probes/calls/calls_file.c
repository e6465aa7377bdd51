#include "probes/calls/calls_file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "engine/message.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"
#include "probes/calls/calls_stack.h"
#include "probes/common.h"

enum {
    /* The first threads each keep an area, so that reports can tell them apart. */
    DISTINCT_THREADS = 256,
    /* Under a tight limit the file is mapped in pieces, as it is touched. */
    PIECE_BYTES = 256 << 10,
    TIGHT_AREAS_MAX = 512,
    ROOM_PER_AREA_BYTES = 1 << 20,
    READ_WRITE = PROT_READ | PROT_WRITE,
    PRIVATE_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

/* The slots of an area fill from its start, and so do its further edges. */
enum area_part {
    PART_SLOTS,
    PART_EDGES,
    PART_COUNT
};

struct cost_file *calls_file;
struct simulation calls_simulation;
struct cost_geometry calls_geometry;

static struct range parts[PART_COUNT];

/* The child of a fork relies on these, not on the header, which its parent goes on changing. */
static uint32_t record_count, slot_end = COST_FIRST_SLOT;
static uint32_t area_count, area_capacity;
static uint32_t free_areas[COST_AREAS_MAX], free_count;
static struct map records_by_frame;
static uint64_t head_bytes; /* mapped, of what comes before the areas */
static bool has_overflowed;
static _Atomic bool has_lost_page;

/* The file is sparse, but its whole length counts against `ulimit -f`. */
static uint32_t affordable_areas(void)
{
    uint64_t room = ledger_writer_limit(RLIMIT_FSIZE);
    uint64_t most = footprint_is_tight()
                        ? min_u64(footprint_room() / ROOM_PER_AREA_BYTES, TIGHT_AREAS_MAX)
                        : COST_AREAS_MAX;
    return room < cost_head_bytes()
               ? 0
               : min_u64((room - cost_head_bytes()) / calls_geometry.area_bytes, most);
}

/* Where the first page of a part is mapped, from calls_file. Under a tight limit no other is. */
static uint64_t anchor_offset(uint32_t area, enum area_part part)
{
    return footprint_is_tight() ? cost_head_bytes() + (PART_COUNT * area + part) * PAGE_BYTES
                                : cost_area_offset(calls_geometry, area) + parts[part].start;
}

static uint64_t span_bytes(uint32_t areas)
{
    return footprint_is_tight() ? anchor_offset(areas, 0) : cost_area_offset(calls_geometry, areas);
}

static long map_anchors(long fd, uint32_t areas)
{
    const int flags = MAP_SHARED | MAP_FIXED_NOREPLACE;
    uint64_t base = private_take_addresses(span_bytes(areas));
    long result = base ? footprint_map(base, PAGE_BYTES, READ_WRITE, flags, fd, 0) : -ENOMEM;
    for (uint32_t area = 0; area < areas; area++)
        for (enum area_part part = 0; part < PART_COUNT && result >= 0; part++)
            result = footprint_map(base + anchor_offset(area, part), PAGE_BYTES, READ_WRITE, flags,
                                   fd, cost_area_offset(calls_geometry, area) + parts[part].start);
    return result < 0 ? result : (long)base;
}

/* Returns the address, or minus the error. */
static long map_new_file(uint32_t areas)
{
    if (!areas)
        return -EFBIG;
    long fd = ledger_writer_create_file(&process.ledger, COSTS_PREFIX,
                                        cost_area_offset(calls_geometry, areas),
                                        &process.ledger.header->calls.file_number);
    if (fd < 0)
        return fd;
    long result = footprint_is_tight()
                      ? map_anchors(fd, areas)
                      : footprint_map(0, span_bytes(areas), READ_WRITE, MAP_SHARED, fd, 0);
    RAW_SYSCALL(close, fd);
    if (result >= 0) {
        RAW_SYSCALL(madvise, result, span_bytes(areas), MADV_DONTDUMP);
        space_claim((struct range){result, result + span_bytes(areas)}, true);
    }
    return result;
}

/* Lengthens what is mapped of a @part, from *@mapped_bytes, so that it holds @address. Its first
 * page is also at @anchor, unless it is to be private memory. */
static void add_piece(struct range part, uint64_t *mapped_bytes, uint64_t anchor, uint64_t address)
{
    uint64_t end = part.start + *mapped_bytes;
    uint64_t wanted = min_u64(part.end, align_up(address + 1, PIECE_BYTES));
    long result;
    if (anchor && !has_lost_page && *mapped_bytes) {
        result = footprint_extend(end, wanted);
    } else {
        footprint_add(wanted - end, false);
        result =
            anchor && !has_lost_page
                ? footprint_call(SYS_mremap, (const long[6]){anchor, 0, wanted - end,
                                                             MREMAP_MAYMOVE | MREMAP_FIXED, end})
                : footprint_call(SYS_mmap, (const long[6]){end, wanted - end, READ_WRITE,
                                                           PRIVATE_FLAGS | MAP_FIXED, -1});
    }
    if (result < 0)
        engine_run_out();
    *mapped_bytes = wanted - part.start;
}

static bool grow(uint64_t address)
{
    uint64_t file = (uintptr_t)calls_file;
    if (area_capacity && address - file < cost_head_bytes()) {
        add_piece((struct range){file, file + cost_head_bytes()}, &head_bytes, file, address);
        return true;
    }
    for (struct engine_thread *thread = threads; thread; thread = thread->older) {
        uint64_t base = (uintptr_t)thread_probe_area(thread);
        struct calls_thread *own = calls_thread(thread);
        for (enum area_part part = 0; part < PART_COUNT; part++) {
            if (!range_contains(parts[part], address - base))
                continue;
            add_piece((struct range){base + parts[part].start, base + parts[part].end},
                      &own->mapped_bytes[part],
                      own->area == NO_INDEX ? 0 : file + anchor_offset(own->area, part), address);
            return true;
        }
    }
    return false;
}

bool calls_file_open(void)
{
    calls_geometry = cost_geometry_of(&calls_simulation);
    parts[PART_SLOTS] = (struct range){PAGE_BYTES, calls_geometry.slots_end};
    parts[PART_EDGES] = (struct range){calls_geometry.slots_end, calls_geometry.area_bytes};
    process.ledger.header->calls.simulation = calls_simulation;
    uint32_t areas = affordable_areas();
    long address = map_new_file(areas);
    if (address < 0) {
        process_give_up(OBSTACLE_LEDGER, (int)-address);
        return false;
    }
    calls_file = (struct cost_file *)address;
    area_capacity = areas;
    head_bytes = footprint_is_tight() ? PAGE_BYTES : cost_head_bytes();
    space_plan.grow = footprint_is_tight() ? grow : NULL;
    atomic_signal_fence(memory_order_seq_cst); /* the next touch of the file may lead to grow */
    return true;
}

static bool is_in_file(uint64_t address)
{
    if (address - (uintptr_t)calls_file < cost_head_bytes())
        return true;
    for (struct engine_thread *thread = threads; thread; thread = thread->older)
        if (address - (uintptr_t)thread_probe_area(thread) < calls_geometry.area_bytes)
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
    if (footprint_call(SYS_mmap, (const long[6]){align_down(address, PAGE_BYTES), PAGE_BYTES,
                                                 READ_WRITE, PRIVATE_FLAGS | MAP_FIXED, -1}) < 0)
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
    uint64_t start = (uintptr_t)parents;
    struct range head = {start, start + head_bytes};
    struct range areas = {start + cost_head_bytes(), start + span_bytes(area_capacity)};
    has_lost_page = false;
    area_count = free_count = 0;
    if (!area_capacity)
        return; /* the parent's is private memory */
    if (!is_recorded || !calls_file_open()) {
        calls_file = engine_allocate(cost_head_bytes());
        area_capacity = 0;
    }
    memcpy(calls_file->records, parents->records, record_count * sizeof *parents->records);
    publish_records();
    footprint_unmap(head, false);
    footprint_unmap(areas, false);
    space_claim((struct range){start, areas.end}, false);
}

void calls_file_overflow(void)
{
    if (!__atomic_exchange_n(&has_overflowed, true, __ATOMIC_RELAXED))
        process_warn("Some counts are missing: the program has more code, or more threads at once, "
                     "than there is room for. 'ulimit -f', '-v' and '-d' make that room smaller.");
}

uint32_t calls_file_add(const struct cost_record *wanted)
{
    uint32_t next_end = slot_end + cost_slot_bytes(calls_geometry, wanted->kind);
    if (record_count == COST_RECORDS_MAX || next_end > calls_geometry.slots_end) {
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

void calls_file_attach(struct engine_thread *thread)
{
    uint32_t area = thread->is_guest || has_lost_page ? NO_INDEX : take_area();
    long start = (long)thread_probe_area(thread) + PAGE_BYTES,
         bytes = calls_geometry.area_bytes - PAGE_BYTES;
    struct calls_thread *own = calls_thread(thread);
    own->area = area;
    if (footprint_is_tight()) {
        RAW_SYSCALL(munmap, start, bytes);
        footprint_add(-(own->mapped_bytes[PART_SLOTS] + own->mapped_bytes[PART_EDGES]), false);
        own->mapped_bytes[PART_SLOTS] = own->mapped_bytes[PART_EDGES] = 0;
        atomic_signal_fence(memory_order_seq_cst); /* the first touch of the area leads to grow */
        return;
    }
    /* With an old size of 0, mremap maps the same pages again, and needs no descriptor. */
    bool is_shared = area != NO_INDEX;
    bool was_data = own->has_mapped_area ? !own->has_shared_area
                                         : !range_contains(private_reserved_addresses(), start);
    space_lock();
    footprint_add(bytes, !is_shared);
    long result =
        is_shared
            ? footprint_call(SYS_mremap,
                             (const long[6]){(long)calls_file + anchor_offset(area, PART_SLOTS), 0,
                                             bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start})
            : footprint_call(SYS_mmap, (const long[6]){start, bytes, READ_WRITE,
                                                       PRIVATE_FLAGS | MAP_FIXED, -1});
    footprint_add(-bytes, was_data);
    space_unlock();
    if (result < 0)
        engine_run_out();
    own->has_mapped_area = true;
    own->has_shared_area = is_shared;
}

void calls_file_detach(uint32_t area)
{
    if (area != NO_INDEX && (area >= DISTINCT_THREADS || area >= area_capacity / 2))
        free_areas[free_count++] = area;
}
