#include "probes/check/quarantine.h"

#include "engine/engine.h"

enum {
    BATCH_BLOCKS = 253,
    SIZE_BITS = 20,
    LARGE_BYTES = 1 << SIZE_BITS,
    RELEASER_BITS = 8,
    LEAST_CHARGE_BYTES = 16,
    BATCHES_AT_ONCE = 16,
};

/* A struct freed_block in half the room, since there may be a million. */
struct packed_block {
    uint64_t offset : 64 - SIZE_BITS; /* in the heap */
    uint64_t size_bytes : SIZE_BITS;  /* for a large one, see its batch */
    uint64_t site : LEDGER_SITE_BITS, freed_site : LEDGER_SITE_BITS, releaser : RELEASER_BITS;
};

/* Threads share the queues by whole batches, and so seldom take the lock. */
struct quarantine_batch {
    struct quarantine_batch *next;  /* in its queue, or among the spare ones */
    struct quarantine_batch *older; /* of all that were ever made */
    uint64_t bytes;
    uint64_t large_bytes; /* the size of a large block, which is alone in its batch; else 0 */
    _Atomic uint32_t count;
    struct packed_block blocks[BATCH_BLOCKS];
};

static struct queue {
    struct quarantine_batch *oldest, *newest;
    uint64_t bytes;
} small_blocks, large_blocks;

static struct quarantine_batch *spare_batches, *newest_batch;

uint64_t quarantine_bytes;
bool quarantine_has_released;

static void put_spare(struct quarantine_batch *batch)
{
    atomic_store_explicit(&batch->count, 0, memory_order_relaxed);
    batch->bytes = batch->large_bytes = 0;
    batch->next = spare_batches;
    spare_batches = batch;
}

static struct quarantine_batch *take_spare(void)
{
    slots_lock();
    if (!spare_batches) {
        struct quarantine_batch *many = engine_allocate(BATCHES_AT_ONCE * sizeof *many);
        for (struct quarantine_batch *batch = many; batch < many + BATCHES_AT_ONCE; batch++) {
            batch->older = newest_batch;
            put_spare(newest_batch = batch);
        }
    }
    struct quarantine_batch *batch = spare_batches;
    spare_batches = TAKE(batch->next);
    slots_unlock();
    return batch;
}

static struct quarantine_batch *take_overdue(struct queue *queue)
{
    struct quarantine_batch *batch = queue->oldest;
    if (!batch || queue->bytes - batch->bytes < quarantine_bytes)
        return NULL;
    queue->bytes -= batch->bytes;
    queue->oldest = batch->next;
    quarantine_has_released = true;
    return batch;
}

static void enqueue(struct queue *queue, struct quarantine_batch *batch)
{
    slots_lock();
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = batch;
    queue->newest = batch;
    queue->bytes += batch->bytes;
    while ((batch = take_overdue(queue))) {
        for (uint32_t i = 0, count = batch->count; i < count; i++)
            slots_give_back(SLOTS_START + batch->blocks[i].offset);
        put_spare(batch);
    }
    slots_unlock();
    /* The next to leave has long been out of the processor's caches. */
    for (size_t i = 0; i < sizeof *batch; i += 64)
        prefetch((char *)queue->oldest + i);
}

static const char *_Atomic releasers[1 << RELEASER_BITS];

/* There are only a handful, all of them literals. */
static unsigned number_of_releaser(const char *releaser)
{
    for (unsigned number = 0;; number++) {
        const char *known = atomic_load_explicit(&releasers[number], memory_order_relaxed);
        if (unlikely(!known) &&
            atomic_compare_exchange_strong(&releasers[number], &known, releaser))
            return number;
        if (known == releaser)
            return number;
    }
}

void quarantine_add(struct quarantine_door *door, const struct heap_block *block,
                    const char *releaser)
{
    uint64_t bytes = block->live.size_bytes;
    bool is_large = bytes >= LARGE_BYTES;
    if (unlikely(!door->open))
        door->open = take_spare();
    struct quarantine_batch *batch = unlikely(is_large) ? take_spare() : door->open;
    uint32_t count = atomic_load_explicit(&batch->count, memory_order_relaxed);
    batch->blocks[count++] = (struct packed_block){
        block->live.address - SLOTS_START, bytes, block->live.site,
        block->live.site ? block->release_site : 0, number_of_releaser(releaser)};
    batch->large_bytes = is_large ? bytes : 0;
    atomic_store_explicit(&batch->count, count, memory_order_release);
    /* A slot that is not kept has given its memory back. */
    batch->bytes += bytes > SLOTS_KEPT_BYTES_MAX ? LARGE_BYTES : max_u64(bytes, LEAST_CHARGE_BYTES);
    if (unlikely(is_large))
        enqueue(&large_blocks, batch);
    else if (unlikely(count == BATCH_BLOCKS || batch->bytes > quarantine_bytes / 16))
        enqueue(&small_blocks, TAKE(door->open));
}

void quarantine_each(void (*visit)(void *, const struct freed_block *), void *context)
{
    slots_lock();
    for (const struct quarantine_batch *batch = newest_batch; batch; batch = batch->older)
        for (const struct packed_block *block = batch->blocks, *end = block + batch->count;
             block < end; block++)
            visit(context, &(struct freed_block){
                               SLOTS_START + block->offset, batch->large_bytes ?: block->size_bytes,
                               block->site, block->freed_site, releasers[block->releaser]});
    slots_unlock();
}
