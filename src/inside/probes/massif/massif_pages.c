#include "probes/massif/massif_pages.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/search.h"
#include "base/syscall.h"
#include "engine/engine.h"
#include "probes/massif/massif_course.h"
#include "process/mappings.h"

enum {
    RUNS_MAX = 1 << 22
};

struct page_run {
    struct range pages;
    uint32_t account;
};

/* In order, and under the course's lock. Ignored pages have no run. */
static struct page_run *runs;
static size_t run_count;

static size_t first_run_past(uint64_t address)
{
    return LOWER_BOUND(i, run_count, runs[i].pages.end <= address);
}

static void insert(size_t index, struct page_run run)
{
    if (run_count == RUNS_MAX)
        engine_run_out();
    runs = runs ?: engine_allocate(RUNS_MAX * sizeof *runs);
    memmove(&runs[index + 1], &runs[index], (run_count++ - index) * sizeof *runs);
    runs[index] = run;
}

/* Afterwards no run crosses @address. Returns the first that lies above it. */
static size_t split_at(uint64_t address)
{
    size_t index = first_run_past(address);
    if (index == run_count || runs[index].pages.start >= address)
        return index;
    insert(index, runs[index]);
    runs[index].pages.end = runs[index + 1].pages.start = address;
    return index + 1;
}

/* Returns the place of the gap that is left. */
static size_t cut_out(struct range pages)
{
    size_t first = split_at(pages.start), end = split_at(pages.end);
    if (first == end)
        return first;
    for (size_t i = first; i < end; i++)
        massif_course_change(runs[i].account, -(int64_t)range_size(runs[i].pages), 0);
    memmove(&runs[first], &runs[end], (run_count - end) * sizeof *runs);
    run_count -= end - first;
    return first;
}

void massif_pages_add(struct engine_thread *thread, struct range pages)
{
    if (pages.start >= pages.end)
        return;
    uint32_t site = heap_site_here(thread, ALLOCATOR_PLACE);
    massif_course_enter(thread);
    uint32_t account = massif_course_account(site);
    size_t index = cut_out(pages);
    if (account != MASSIF_NO_ACCOUNT) {
        insert(index, (struct page_run){pages, account});
        massif_course_change(account, (int64_t)range_size(pages), 0);
    }
    massif_course_note();
    massif_course_leave(thread);
}

static void subtract(struct engine_thread *thread, struct range pages)
{
    if (pages.start >= pages.end)
        return;
    massif_course_enter(thread);
    size_t index = first_run_past(pages.start);
    if (index < run_count && runs[index].pages.start < pages.end) {
        massif_course_note_peak();
        cut_out(pages);
        massif_course_note();
    }
    massif_course_leave(thread);
}

/* For memory that has kept its start, and had its end at @old_end. */
static void move_end(struct engine_thread *thread, uint64_t old_end, uint64_t end)
{
    struct range growth = {align_up(old_end, PAGE_BYTES), align_up(end, PAGE_BYTES)};
    massif_pages_add(thread, growth);
    subtract(thread, (struct range){growth.end, growth.start});
}

static struct range run_starting_at(uint64_t address)
{
    massif_course_lock();
    size_t index = first_run_past(address);
    bool is_there = index < run_count && runs[index].pages.start == address;
    struct range pages = is_there ? runs[index].pages : (struct range){0};
    massif_course_unlock();
    return pages;
}

/* Pages go before the call, since another thread may map something there at once. */
void massif_pages_before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (call->number == SYS_munmap)
        subtract(thread, process_pages_at(call->arguments[0], call->arguments[1]));
    else if (call->number == SYS_brk)
        massif_thread(thread)->old_break = RAW_SYSCALL(brk, 0);
}

void massif_pages_after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    struct shmid_ds segment = {0};
    if (call->result < 0)
        return;
    if (call->number == SYS_mmap) {
        massif_pages_add(thread, process_pages_at(call->result, arguments[1]));
    } else if (call->number == SYS_brk) {
        move_end(thread, massif_thread(thread)->old_break, call->result);
    } else if (call->number == SYS_mremap && call->result == arguments[0]) {
        move_end(thread, arguments[0] + arguments[1], arguments[0] + arguments[2]);
    } else if (call->number == SYS_mremap) {
        if (!(arguments[3] & MREMAP_DONTUNMAP))
            subtract(thread, process_pages_at(arguments[0], arguments[1]));
        massif_pages_add(thread, process_pages_at(call->result, arguments[2]));
    } else if (call->number == SYS_shmat) {
        RAW_SYSCALL(shmctl, arguments[0], IPC_STAT, (long)&segment);
        massif_pages_add(thread, process_pages_at(call->result, segment.shm_segsz));
    } else if (call->number == SYS_shmdt) {
        subtract(thread, run_starting_at(arguments[0]));
    }
}
