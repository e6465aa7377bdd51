#include "ledger/reader/cost_reader.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/search.h"

char *cost_file_path(const struct ledger *ledger)
{
    uint32_t number = ledger->header->calls.file_number;
    int folder_bytes = (int)(strrchr(ledger->path, '/') + 1 - ledger->path);
    return number ? memory_format("%.*s" COSTS_PREFIX "%u", folder_bytes, ledger->path, number)
                  : NULL;
}

static int open_file(const struct ledger *ledger, int mode)
{
    AUTO(free) char *path = cost_file_path(ledger);
    return path ? open(path, mode | O_CLOEXEC) : -1;
}

static uint32_t read_count(int fd, uint64_t offset, uint32_t most)
{
    uint32_t count;
    return pread(fd, &count, sizeof count, (off_t)offset) == sizeof count ? min_u64(count, most)
                                                                          : 0;
}

/* Returns the end of the slots of the records that are sound, which are the first. */
static uint32_t check_records(struct cost_copy *copy)
{
    uint32_t end = COST_FIRST_SLOT;
    unsigned longest =
        copy->simulation.parts ? COST_SIMULATED_INSTRUCTIONS : COST_BLOCK_INSTRUCTIONS;
    for (uint32_t i = 0; i < copy->record_count; i++) {
        const struct cost_record *record = &copy->records[i];
        uint32_t next = end + cost_slot_bytes(copy->geometry, record->kind);
        if (record->slot != end || next > copy->geometry.slots_end || !record->count ||
            record->count > longest)
            copy->record_count = i;
        else
            end = next;
    }
    return end;
}

uint32_t cost_copy_record_at(const struct cost_copy *copy, uint32_t slot, enum cost_kind kind)
{
    uint32_t low = LOWER_BOUND(i, copy->record_count, copy->records[i].slot < slot);
    bool is_there = low < copy->record_count && copy->records[low].slot == slot;
    return is_there && copy->records[low].kind == kind ? low : NO_INDEX;
}

/* A thread that was stopped halfway through an edge leaves figures that cannot be. */
static struct simulated_counts events_of(struct simulated_edge edge, const struct cost_area *area)
{
    if (edge.edge.inclusive < 0)
        packed_counts_add(&edge.recent, &area->recent);
    simulated_edge_unpack(&edge, &area->running);
    struct simulated_counts running = cost_area_running(area);
    for (unsigned i = 0; i < SIMULATED_EVENT_COUNT; i++)
        if (edge.events.of[i] > running.of[i])
            edge.events.of[i] = 0;
    return edge.events;
}

/* For an edge that leads to no function. The way past a branch is no jump. */
static void add_extra(struct cost_copy *copy, const struct cost_edge *edge, uint32_t site)
{
    uint32_t kind = edge->callee % sizeof(uint64_t), slot = edge->callee - kind;
    uint32_t other =
        cost_copy_record_at(copy, slot, kind == EXTRA_JUMPS ? COST_BLOCK : COST_FUNCTION);
    if (site == NO_INDEX || kind >= EXTRA_COUNT ||
        (other == NO_INDEX && (kind == EXTRA_JUMPS || slot != COST_NO_EDGE)))
        return;
    const struct cost_record *from = &copy->records[site];
    if (kind != EXTRA_JUMPS || cost_record_length(from, 1) != JUMP_IS_CONDITIONAL ||
        copy->records[other].frame != from->frame + cost_record_length(from, 0))
        cost_extra_count_vector_push(
            &copy->extras,
            (struct cost_extra_count){site, other, copy->threads.count - 1, kind, edge->calls});
}

/* The @area has its true clock. */
static void add_call(struct cost_copy *copy, const struct cost_edge *edge, uint32_t site,
                     const struct cost_area *area)
{
    uint64_t clock = area->clock;
    uint64_t inclusive = edge->inclusive + (edge->inclusive < 0 ? clock : 0);
    if ((!edge->calls && !inclusive) || (site == NO_INDEX && edge->site != COST_ROOT_SITE))
        return;
    struct cost_call call = {site,
                             cost_copy_record_at(copy, edge->callee, COST_FUNCTION),
                             copy->threads.count - 1,
                             edge->calls,
                             min_u64(edge->recursive_calls, edge->calls),
                             .inclusive = inclusive < clock ? inclusive : 0};
    if (copy->simulation.parts)
        call.events = events_of(*(const struct simulated_edge *)edge, area);
    if (call.callee != NO_INDEX)
        cost_call_vector_push(&copy->calls, call);
    else
        add_extra(copy, edge, site);
}

static uint64_t count_of(const struct cost_area *area, const struct cost_record *record)
{
    const void *slot = (const char *)area + record->slot;
    if (record->kind == COST_SITE)
        return ((const struct cost_edge *)slot)->stub_instructions;
    return record->kind == COST_BLOCK ? *(const uint64_t *)slot : 0;
}

/* The area's own clock is behind if the thread still runs, or was killed. */
static uint64_t find_clock(const struct cost_copy *copy, const struct cost_area *area)
{
    uint64_t clock = 1;
    for (uint32_t i = 0; i < copy->record_count; i++)
        clock += count_of(area, &copy->records[i]) * copy->records[i].count;
    return max_u64(clock, area->clock);
}

static void add_tallies(struct cost_copy *copy, const struct cost_area *area, uint32_t number)
{
    const struct cost_record *record = &copy->records[number];
    const uint64_t *counts = (const void *)((const char *)area + record->slot);
    unsigned first = cost_record_length(record, 0);
    if (first < EVENT_FIRST_SIMULATED || first + 1 >= EVENT_COUNT || !copy->simulation.parts)
        return;
    for (unsigned i = 0; i < 2; i++)
        if (counts[i])
            cost_tally_vector_push(
                &copy->tallies,
                (struct cost_tally){number, copy->threads.count - 1, first + i, counts[i]});
}

static void read_misses(struct cost_copy *copy, const struct cost_area *area, int fd,
                        uint64_t offset)
{
    for (uint32_t i = 0; i < copy->record_count; i++) {
        const struct allocation_totals *own =
            (const void *)((const char *)area + copy->records[i].slot);
        if (copy->records[i].kind != COST_ALLOCATION)
            continue;
        copy->allocations[i].blocks += own->blocks;
        copy->allocations[i].bytes += own->bytes;
    }
    uint32_t count = min_u64(area->miss_row_count, MISS_ROWS_MAX);
    AUTO(free)
    struct miss_row *rows = files_read_items(fd, offset + MISS_ROWS_START, count, sizeof *rows);
    copy->lacks_misses |= count == MISS_ROWS_MAX;
    for (struct miss_row *row = rows; row < rows + count; row++) {
        row->site = cost_copy_record_at(copy, row->site, COST_ALLOCATION);
        if (row->site != NO_INDEX)
            cost_miss_vector_push(&copy->misses,
                                  (struct cost_miss){*row, copy->threads.count - 1, row - rows});
    }
}

static void read_area(struct cost_copy *copy, int fd, uint64_t offset, uint32_t slot_end)
{
    AUTO(free) struct cost_area *area = files_read_items(fd, offset, slot_end, 1);
    struct cost_geometry geometry = copy->geometry;
    uint32_t extra_count = min_u64(area->extra_edge_count, cost_extra_edges_max(geometry));
    AUTO(free)
    char *extra =
        files_read_items(fd, offset + geometry.slots_end, extra_count, geometry.edge_bytes);
    area->clock = find_clock(copy, area);
    struct cost_thread described = {.tid = area->tid};
    memcpy(described.name, area->name, sizeof described.name - 1);
    uint32_t thread = cost_thread_vector_push(&copy->threads, described);

    for (uint32_t i = 0; i < copy->record_count; i++) {
        const struct cost_record *record = &copy->records[i];
        uint64_t count = count_of(area, record);
        if (count)
            cost_count_vector_push(&copy->counts, (struct cost_count){i, thread, count});
        if (record->kind == COST_SITE)
            add_call(copy, (const void *)((const char *)area + record->slot), i, area);
        else if (record->kind == COST_EVENTS)
            add_tallies(copy, area, i);
    }
    if (copy->allocations)
        read_misses(copy, area, fd, offset);
    add_call(copy, &area->root_edge.edge, NO_INDEX, area);
    for (size_t i = 0; i < extra_count; i++) {
        const struct cost_edge *edge = (const void *)(extra + i * geometry.edge_bytes);
        add_call(copy, edge, cost_copy_record_at(copy, edge->site, COST_SITE), area);
    }
}

struct error *cost_copy_init(struct cost_copy *copy, const struct ledger *ledger)
{
    *copy = (struct cost_copy){.simulation = ledger->header->calls.simulation};
    copy->simulation.parts &= SIMULATES_ALL;
    copy->geometry = cost_geometry_of(&copy->simulation);
    AUTO(close) int fd = open_file(ledger, O_RDONLY);
    if (fd < 0)
        return error_errno("the counts beside %s", ledger->path);
    copy->record_count = read_count(fd, offsetof(struct cost_file, record_count), COST_RECORDS_MAX);
    copy->records = files_read_items(fd, offsetof(struct cost_file, records), copy->record_count,
                                     sizeof *copy->records);
    uint32_t slot_end = check_records(copy);
    if (copy->simulation.parts & SIMULATES_BY_SITE)
        copy->allocations = NEW_ARRAY(struct allocation_totals, copy->record_count);
    uint32_t areas = read_count(fd, offsetof(struct cost_file, area_count), COST_AREAS_MAX);
    for (uint32_t area = 0; area < areas; area++)
        read_area(copy, fd, cost_area_offset(copy->geometry, area), slot_end);
    return NULL;
}

void cost_copy_deinit(struct cost_copy *copy)
{
    free(copy->records);
    free(copy->allocations);
    cost_miss_vector_deinit(&copy->misses);
    cost_thread_vector_deinit(&copy->threads);
    cost_count_vector_deinit(&copy->counts);
    cost_tally_vector_deinit(&copy->tallies);
    cost_call_vector_deinit(&copy->calls);
    cost_extra_count_vector_deinit(&copy->extras);
}

void cost_file_new_functions(const struct ledger *ledger, uint32_t *next, struct u64_vector *out)
{
    AUTO(close) int fd = open_file(ledger, O_RDONLY);
    uint32_t end = read_count(fd, offsetof(struct cost_file, record_count), COST_RECORDS_MAX);
    uint32_t count = end - min_u64(*next, end);
    AUTO(free)
    struct cost_record *records = files_read_items(
        fd, offsetof(struct cost_file, records) + *next * sizeof *records, count, sizeof *records);
    for (uint32_t i = 0; i < count; i++)
        if (records[i].kind == COST_FUNCTION)
            u64_vector_push(out, records[i].frame);
    *next += count;
}

static struct cost_record read_record(int fd, size_t number)
{
    struct cost_record record = {0};
    (void)!pread(fd, &record, sizeof record,
                 (off_t)(offsetof(struct cost_file, records) + number * sizeof record));
    return record;
}

uint64_t cost_file_frame_of(const struct ledger *ledger, uint32_t slot)
{
    AUTO(close) int fd = open_file(ledger, O_RDONLY);
    uint32_t count = read_count(fd, offsetof(struct cost_file, record_count), COST_RECORDS_MAX);
    struct cost_record record =
        read_record(fd, LOWER_BOUND(i, count, read_record(fd, i).slot < slot));
    return record.slot == slot ? record.frame : 0;
}

void cost_file_answer(struct ledger *ledger, const struct u64_vector *entries)
{
    AUTO(close) int fd = open_file(ledger, O_WRONLY);
    uint32_t count = min_u64(entries->count, COST_ANSWERS_MAX);
    if (count && pwrite(fd, entries->items, count * sizeof *entries->items,
                        offsetof(struct cost_file, answers)) > 0)
        (void)!pwrite(fd, &count, sizeof count, offsetof(struct cost_file, answer_count));
}
