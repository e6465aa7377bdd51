#include "tracker/sampler.h"

#include "ledger/writer/count.h"

THREAD_LOCAL uint64_t sampler_unmarked_bytes;
_Atomic uint16_t sampler_filter[SAMPLER_FILTER_SLOTS];

/* The rest of the way to the next mark. The first part is short, so that no large block passes. */
static THREAD_LOCAL uint64_t further_bytes;
static THREAD_LOCAL uint64_t random_state;

static uint64_t random_below(uint64_t bound)
{
    random_state += 0xd6e8feb86659fd93U;
    return (__uint128_t)hash_u64(hash_u64(random_state) ^ random_state) * bound >> 64;
}

/* As if the thread joined a line that had always been there, or short threads would be biased. */
static uint64_t first_distance(uint64_t period)
{
    random_state = __builtin_ia32_rdtsc() ^ (uintptr_t)&random_state << 16;
    if (random_below(2))
        return random_below(period / 2);
    return period / 2 + min_u64(random_below(period), random_below(period));
}

static bool is_large(uint64_t size)
{
    return size >= tracker.sample_bytes / 2;
}

bool sampler_takes(size_t size)
{
    uint64_t period = tracker.sample_bytes;
    if (is_large(size))
        return true;
    uint64_t distance =
        random_state ? sampler_unmarked_bytes + further_bytes : first_distance(period);
    bool is_marked = distance < size;
    distance += (is_marked ? period / 2 + random_below(period + 1) : 0) - size;
    sampler_unmarked_bytes = min_u64(distance, period / 2);
    further_bytes = distance - sampler_unmarked_bytes;
    return is_marked;
}

void sampler_count(uint32_t thread, enum ledger_change_kind kind, struct live_block block)
{
    uint64_t bytes = block.size_bytes, blocks = 1;
    if (!is_large(bytes)) {
        /* Rounded up or down by chance, and the same way when the block is freed. */
        uint64_t size = max_u64(bytes, 1);
        bytes = tracker.sample_bytes;
        blocks = (bytes + hash_u64(block.address + block.stamp) % size) / size;
    }
    if (kind == LEDGER_ALLOCATED)
        sampler_notice_free((void *)block.address);
    else
        sampler_stop_noticing((void *)block.address);
    /* What came between two samples is unknown, so no block is known to be short-lived. */
    ledger_count_blocks(&process.ledger, thread, block.site,
                        kind == LEDGER_ALLOCATED ? kind : LEDGER_FREED, bytes, blocks);
}
