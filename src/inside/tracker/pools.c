#include "tracker/pools.h"

#include <dowse.h>
#include <errno.h>

#include "ledger/writer/count.h"
#include "tracker/exports.h"
#include "tracker/threads.h"

static struct block_table blocks;

static void count(uint32_t thread, enum ledger_change_kind kind, const struct live_block *block)
{
    ledger_count_apart(&tracker.ledger, thread, block->site, kind, block->size_bytes, 1);
}

static void take_back(const struct thread_state *thread, uint64_t address)
{
    struct live_block block;
    if (block_table_take(&blocks, address, &block))
        count(thread->index, LEDGER_FREED, &block);
}

static void take_back_all(const struct thread_state *thread, struct range range)
{
    for (unsigned level = 0; level < BLOCK_LEVEL_COUNT; level++) {
        uint64_t granule_bytes = UINT64_C(1) << block_granule_shift(level);
        uint64_t page_bytes = granule_bytes * BLOCK_PAGE_WORDS / 2;
        for (uint64_t address = align_down(range.start, granule_bytes); address < range.end;) {
            uint64_t *entry = block_table_find(&blocks, level, address);
            struct live_block block = entry && *entry ? block_entry_unpack(level, entry, address)
                                                      : (struct live_block){0};
            if (block.site && range_contains(range, block.address)) {
                *entry = 0;
                count(thread->index, LEDGER_FREED, &block);
            }
            address = align_up(address + 1, entry ? granule_bytes : page_bytes);
        }
    }
}

static void hand_out(const struct thread_state *thread, const struct live_block *block)
{
    take_back(thread, block->address);
    unsigned level = block_level_for(block->size_bytes);
    uint64_t *entry = block->site ? block_table_entry(&blocks, level, block->address) : NULL;
    if (!entry)
        return;
    if (*entry) { /* the pool has reused the place of a block that it never reported as freed */
        struct live_block stale = block_entry_unpack(level, entry, block->address);
        count(thread->index, LEDGER_FREED, &stale);
    }
    block_entry_store(entry, level, block);
    count(thread->index, LEDGER_ALLOCATED, block);
}

EXPORTED dowse_listener dowse_listen;
void dowse_listen(enum dowse_request request, const void *address, size_t bytes)
{
    uint64_t start = (uintptr_t)address;
    struct thread_state *thread = (start | bytes) >> BLOCK_ADDRESS_BITS ? NULL : thread_enter();
    if (!thread)
        return;
    if (!blocks.leaves && !block_table_init(&blocks, 0))
        ledger_writer_stop(&tracker.ledger, ENOMEM);
    else if (request == DOWSE_POOL_ALLOCATED && address)
        hand_out(thread,
                 &(struct live_block){
                     start, bytes, site_cache_find(&thread->sites, CALLER(), ALLOCATOR_POOL), 0});
    else if (request == DOWSE_POOL_FREED)
        take_back(thread, start);
    else if (request == DOWSE_POOL_RESET)
        take_back_all(thread, (struct range){start, start + bytes});
    else if (request == DOWSE_NEW_ERA)
        ledger_start_era(tracker.ledger.header);
    thread_leave(thread);
}

static void count_inherited(const struct live_block *block)
{
    count(tracker.ledger.sites[block->site].thread, LEDGER_ALLOCATED, block);
}

void pools_after_fork(void)
{
    block_table_each(&blocks, count_inherited);
}
