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
    for (uint32_t i = 0; i < copy->record_count; i++) {
        const struct cost_record *record = &copy->records[i];
        uint32_t next = end + cost_slot_bytes(record->kind);
        if (record->slot != end || next > COST_SLOTS_END || !record->count ||
            record->count > COST_BLOCK_INSTRUCTIONS)
            copy->record_count = i;
        else
            end = next;
    }
    return end;
}

static uint32_t record_at(const struct cost_copy *copy, uint32_t slot, enum cost_kind kind)
{
    uint32_t low = LOWER_BOUND(i, copy->record_count, copy->records[i].slot < slot);
    bool is_there = low < copy->record_count && copy->records[low].slot == slot;
    return is_there && copy->records[low].kind == kind ? low : NO_INDEX;
}

static void add_call(struct cost_copy *copy, const struct cost_edge *edge, uint32_t site,
                     uint64_t clock)
{
    uint64_t inclusive = edge->inclusive + (edge->inclusive < 0 ? clock : 0);
    if ((!edge->calls && !inclusive) || (site == NO_INDEX && edge->site != COST_ROOT_SITE))
        return;
    struct cost_call call = {site,
                             record_at(copy, edge->callee, COST_FUNCTION),
                             copy->threads.count - 1,
                             edge->calls,
                             min_u64(edge->recursive_calls, edge->calls),
                             inclusive < clock ? inclusive : 0};
    if (call.callee != NO_INDEX)
        cost_call_vector_push(&copy->calls, call);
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

static void read_area(struct cost_copy *copy, int fd, uint64_t offset, uint32_t slot_end)
{
    AUTO(free) struct cost_area *area = files_read_items(fd, offset, slot_end, 1);
    uint32_t extra_count = min_u64(area->extra_edge_count, COST_EXTRA_EDGES_MAX);
    AUTO(free)
    struct cost_edge *extra =
        files_read_items(fd, offset + COST_SLOTS_END, extra_count, sizeof *extra);
    uint64_t clock = find_clock(copy, area);
    struct cost_thread described = {.tid = area->tid};
    memcpy(described.name, area->name, sizeof described.name - 1);
    uint32_t thread = cost_thread_vector_push(&copy->threads, described);

    for (uint32_t i = 0; i < copy->record_count; i++) {
        const struct cost_record *record = &copy->records[i];
        uint64_t count = count_of(area, record);
        if (count)
            cost_count_vector_push(&copy->counts, (struct cost_count){i, thread, count});
        if (record->kind == COST_SITE)
            add_call(copy, (const void *)((const char *)area + record->slot), i, clock);
    }
    add_call(copy, &area->root_edge, NO_INDEX, clock);
    for (uint32_t i = 0; i < extra_count; i++)
        add_call(copy, &extra[i], record_at(copy, extra[i].site, COST_SITE), clock);
}

struct error *cost_copy_init(struct cost_copy *copy, const struct ledger *ledger)
{
    *copy = (struct cost_copy){0};
    AUTO(close) int fd = open_file(ledger, O_RDONLY);
    if (fd < 0)
        return error_errno("the counts beside %s", ledger->path);
    copy->record_count = read_count(fd, offsetof(struct cost_file, record_count), COST_RECORDS_MAX);
    copy->records = files_read_items(fd, offsetof(struct cost_file, records), copy->record_count,
                                     sizeof *copy->records);
    uint32_t slot_end = check_records(copy);
    uint32_t areas = read_count(fd, offsetof(struct cost_file, area_count), COST_AREAS_MAX);
    for (uint32_t area = 0; area < areas; area++)
        read_area(copy, fd, cost_area_offset(area), slot_end);
    return NULL;
}

void cost_copy_deinit(struct cost_copy *copy)
{
    free(copy->records);
    cost_thread_vector_deinit(&copy->threads);
    cost_count_vector_deinit(&copy->counts);
    cost_call_vector_deinit(&copy->calls);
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

void cost_file_answer(struct ledger *ledger, const struct u64_vector *entries)
{
    AUTO(close) int fd = open_file(ledger, O_WRONLY);
    uint32_t count = min_u64(entries->count, COST_ANSWERS_MAX);
    if (count && pwrite(fd, entries->items, count * sizeof *entries->items,
                        offsetof(struct cost_file, answers)) > 0)
        (void)!pwrite(fd, &count, sizeof count, offsetof(struct cost_file, answer_count));
}
