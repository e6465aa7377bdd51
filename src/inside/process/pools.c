#include "process/pools.h"

#include <errno.h>

#include "ledger/writer/count.h"

bool process_pools_are_told;

static struct block_table blocks;

static void count(uint32_t thread, enum ledger_change_kind kind, const struct live_block *block)
{
    ledger_count_apart(&process.ledger, thread, block->site, kind, block->size_bytes, 1);
}

static void take_back(const struct process_thread *thread, uint64_t address)
{
    struct live_block block;
    if (block_table_take(&blocks, address, &block))
        count(thread->index, LEDGER_FREED, &block);
}

static void count_freed(void *thread, const struct live_block *block)
{
    count(((struct process_thread *)thread)->index, LEDGER_FREED, block);
}

void process_pools_forget(const struct process_thread *thread, struct range bytes)
{
    if (process_pools_are_told && !(bytes.end >> BLOCK_ADDRESS_BITS))
        block_table_take_all(&blocks, bytes, count_freed, (void *)thread);
}

static void hand_out(const struct process_thread *thread, struct live_block *block)
{
    if (unlikely(!process_pools_are_told)) {
        process.ledger.header->layout.pool_leaves_address = (uintptr_t)&blocks.newest;
        process_pools_are_told = true;
    }
    block->stamp = RELAXED_LOAD(process.ledger.header->stamp);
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

void process_pools_serve(struct process_thread *thread, enum dowse_request request,
                         struct live_block block)
{
    if ((block.address | block.size_bytes) >> BLOCK_ADDRESS_BITS)
        return;
    if (!blocks.leaves && !block_table_init(&blocks, 0))
        ledger_writer_stop(&process.ledger, ENOMEM);
    else if (request == DOWSE_POOL_ALLOCATED && block.address)
        hand_out(thread, &block);
    else if (request == DOWSE_POOL_FREED)
        take_back(thread, block.address);
    else if (request == DOWSE_POOL_RESET)
        block_table_take_all(&blocks, range_at(block.address, block.size_bytes), count_freed,
                             thread);
    else if (request == DOWSE_NEW_ERA)
        ledger_start_era(process.ledger.header);
}

static void count_inherited(const struct live_block *block)
{
    count(process.ledger.sites[block->site].thread, LEDGER_ALLOCATED, block);
}

void process_pools_after_fork(void)
{
    block_table_each(&blocks, count_inherited);
}
