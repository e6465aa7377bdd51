#include "process/inheritance.h"

#include <errno.h>
#include <limits.h>

#include "base/invariant.h"
#include "base/syscall.h"
#include "ledger/writer/count.h"
#include "ledger/writer/private_memory.h"
#include "process/threads.h"

enum {
    /* A smaller table is counted within a millisecond. */
    LEAST_TABLE_PAGES = 64,
    /* No thread waits for another longer than it takes to count about half of a full table. */
    PATIENCE_US_PER_PAGE = 8,
    NAP_US = 100,
};

struct site_tally {
    uint64_t bytes;
    uint32_t blocks;
};

static struct {
    _Atomic pid_t forking_tid; /* of the one thread that may write the rest, or 0 */
    _Atomic bool is_complete;
    uint64_t progress; /* of the threads, before the sites were read */
    struct site_tally *sites;
    uint32_t count, capacity;
} tally;

static uint64_t patience_us(void)
{
    return (uint64_t)process.blocks.touched_pages * PATIENCE_US_PER_PAGE;
}

/* Returns false if the time has run out. */
static bool sleep_while_forking(uint64_t time_us)
{
    const struct timespec time = {(long)(time_us / 1000000), (long)(time_us % 1000000 * 1000)};
    return RAW_SYSCALL(futex, (long)&process.ledger.header->attention, FUTEX_WAIT, LEDGER_FORKING,
                       (long)&time) != -ETIMEDOUT;
}

static void let_threads_go(void)
{
    _Atomic uint32_t *attention = &process.ledger.header->attention;
    if (atomic_fetch_and(attention, ~LEDGER_FORKING) & LEDGER_FORKING)
        RAW_SYSCALL(futex, (long)attention, FUTEX_WAKE, INT_MAX);
}

void inheritance_wait(void)
{
    if (!sleep_while_forking(patience_us()))
        let_threads_go();
}

static bool wait_for_rest(void)
{
    for (uint64_t waited_us = 0; waited_us < patience_us(); waited_us += NAP_US) {
        struct threads_progress progress = process_threads_progress();
        tally.progress = progress.steps;
        if (progress.is_at_rest)
            return true;
        sleep_while_forking(NAP_US);
    }
    return false;
}

static bool make_room(uint32_t count)
{
    if (count <= tally.capacity)
        return true;
    private_discard(tally.sites, tally.capacity * sizeof *tally.sites);
    tally.sites = private_allocate(2 * sizeof *tally.sites * count);
    tally.capacity = tally.sites ? 2 * count : 0;
    return tally.sites != NULL;
}

static void add_waiting_changes(const struct ledger_thread *thread)
{
    for (uint32_t i = 0; i < min_u64(thread->change_count, LEDGER_CHANGES); i++) {
        struct ledger_change change = thread->changes[i];
        if (!change.site || change.site >= tally.count)
            continue;
        bool is_new = change.kind == LEDGER_ALLOCATED;
        tally.sites[change.site].bytes += is_new ? change.size_bytes : -change.size_bytes;
        tally.sites[change.site].blocks += is_new ? change.blocks : -change.blocks;
    }
}

/* The header's count, unlike the private one, covers only items that have their memory. */
static uint32_t readable_items(enum ledger_array array)
{
    return min_u64(process.ledger.header->arrays[array].count, process.ledger.claimed[array]);
}

static bool read_sites(void)
{
    tally.count = readable_items(LEDGER_SITES);
    if (!make_room(tally.count))
        return false;
    for (uint32_t i = 1; i < tally.count; i++) {
        const struct ledger_site *site = &process.ledger.sites[i];
        tally.sites[i] = (struct site_tally){site->kept_bytes - site->remote_bytes,
                                             site->kept_blocks - site->remote_blocks};
    }
    for (uint32_t i = 1; i < readable_items(LEDGER_THREADS); i++)
        add_waiting_changes(&process.ledger.threads[i]);
    return true;
}

void inheritance_prepare(void)
{
    struct ledger_header *header = process.ledger.header;
    pid_t nobody = 0;
    if (!process.has_ledger || process.blocks.touched_pages < LEAST_TABLE_PAGES ||
        header->sample_bytes || header->attention & LEDGER_STOPPED ||
        !atomic_compare_exchange_strong(&tally.forking_tid, &nobody, RAW_SYSCALL(gettid, 0)))
        return;
    tally.is_complete = false;
    header->attention |= LEDGER_FORKING;
    tally.is_complete = wait_for_rest() && read_sites();
    if (!tally.is_complete)
        inheritance_release();
}

void inheritance_release(void)
{
    if (!tally.forking_tid || tally.forking_tid != RAW_SYSCALL(gettid, 0))
        return;
    let_threads_go();
    tally.forking_tid = 0;
}

static void count_sites(void)
{
    struct ledger_writer *ledger = &process.ledger;
    for (uint32_t i = 1; i < tally.count; i++) {
        struct site_tally live = tally.sites[i];
        if (!live.blocks || ledger->sites[i].allocator >= ALLOCATOR_MMAP)
            continue;
        ledger_count_blocks(ledger, ledger->sites[i].thread, i, LEDGER_ALLOCATED, live.bytes,
                            live.blocks);
        ledger->header->inherited_blocks += live.blocks;
    }
}

static block_counter *count_block;

static void inherit(const struct live_block *block)
{
    if (block->site >= process.ledger.claimed[LEDGER_SITES])
        return; /* it was allocated after the recording had stopped */
    INVARIANT(process.ledger.sites[block->site].node);
    count_block(block);
    process.ledger.header->inherited_blocks++;
}

static void take_off_tally(const struct live_block *block)
{
    if (block->site >= tally.count)
        return;
    tally.sites[block->site].bytes -= block->size_bytes;
    tally.sites[block->site].blocks--;
}

/* Uses the tally up. */
static bool tally_matches_table(void)
{
    block_table_each(&process.blocks, take_off_tally);
    for (uint32_t i = 1; i < tally.count; i++)
        if (process.ledger.sites[i].allocator < ALLOCATOR_MMAP &&
            (tally.sites[i].bytes || tally.sites[i].blocks))
            return false;
    return true;
}

void inheritance_count(block_counter *count)
{
    struct ledger_header *header = process.ledger.header;
    header->inherited_blocks = 0;
    if (tally.is_complete && tally.progress == process_threads_progress().steps) {
        count_sites();
        INVARIANT(tally_matches_table());
    } else {
        count_block = count;
        block_table_each(&process.blocks, inherit);
    }
    header->inherited_bytes = heap_total_live_bytes(header);
    tally.is_complete = false;
    tally.forking_tid = 0;
}
