#include "probes/usage/usage_counts.h"

#include "engine/engine.h"
#include "engine/services/stops.h"
#include "ledger/writer/count.h"
#include "ledger/writer/private_memory.h"
#include "probes/usage/usage.h"

enum {
    /* A thread's clock runs at most about this far ahead of the ledger's, while it allocates. */
    UNSHARED_INSTRUCTIONS = 1 << 16,
    CLAIMED_UNITS = 1024,
    /* The end of what is used is known to one part in this many. */
    TAIL_STEPS = 8,
};

static struct usage_chunk *chunks;
static struct usage_slot *slots;

/* The child of a fork mostly goes on to exec, so it gives an inherited chunk its slots only at the
 * first use. Until then the chunk's blocks are dormant, and only their sites count them. That is
 * so only while the child has one thread, since no other may read a chunk as it changes. */
static struct {
    bool are_possible, have_unseen_sizes;
    uint32_t *chunks; /* the number of the first of each range that has come into use */
    uint32_t chunk_count;
} dormant;

bool usage_counts_start(void)
{
    chunks = engine_allocate(SLOTS_CHUNK_COUNT * sizeof *chunks);
    dormant.chunks = engine_allocate(SLOTS_CHUNK_COUNT * sizeof *dormant.chunks);
    slots = ledger_writer_item(&process.ledger, LEDGER_SLOTS, 0);
    return ledger_writer_claim(&process.ledger, LEDGER_SLOTS, 1);
}

static struct usage_chunk *chunk_of(uint64_t address)
{
    return &chunks[(address - SLOTS_START) >> SLOTS_CHUNK_SHIFT];
}

/* One more than there are, for the bytes that a chunk has left over. */
static void claim_slots(struct range range, uint64_t slot_bytes)
{
    bool is_small = slot_bytes <= SLOTS_SMALL_BYTES_MAX;
    uint32_t count = is_small ? SLOTS_CHUNK_BYTES / slot_bytes + 1 : 1;
    uint64_t first =
        process.has_ledger ? ledger_writer_claim(&process.ledger, LEDGER_SLOTS, count) : 0;
    uint64_t factor = is_small ? slots_reciprocal(slot_bytes) : 0;
    for (uint64_t start = range.start; first && start < range.end; start += SLOTS_CHUNK_BYTES)
        *chunk_of(start) =
            (struct usage_chunk){factor, (first << SLOTS_RECIPROCAL_SHIFT) - start * factor};
}

void usage_counts_add_chunks(struct range range, uint64_t slot_bytes)
{
    dormant.chunks[dormant.chunk_count++] = chunk_of(range.start) - chunks;
    claim_slots(range, slot_bytes);
}

static struct usage_slot *slot_of(uint64_t address)
{
    const struct usage_chunk *chunk = chunk_of(address);
    return &slots[(address * chunk->factor + chunk->addend) >> SLOTS_RECIPROCAL_SHIFT];
}

void usage_counts_share_clock(struct engine_thread *thread)
{
    struct usage_thread *own = usage_thread(thread);
    uint64_t more = own->clock - own->shared_clock;
    if (process.has_ledger)
        own->clock = own->shared_clock =
            atomic_fetch_add(&process.ledger.header->usage.instructions, more) + more;
}

void usage_counts_attach(struct engine_thread *thread)
{
    usage_thread(thread)->chunks = chunks;
    usage_thread(thread)->slots = slots;
    usage_counts_share_clock(thread);
}

/* Zeroed, apart from its `units`; NULL if there is no room. */
static struct usage_tally *claim(struct usage_thread *own, size_t bytes)
{
    uint32_t units = align_up(bytes, USAGE_UNIT_BYTES) / USAGE_UNIT_BYTES;
    if (own->units.end - own->units.next < units) {
        uint32_t count = max_u64(units, CLAIMED_UNITS);
        uint32_t first = process.ledger.header->attention & LEDGER_STOPPED
                             ? 0
                             : ledger_writer_claim(&process.ledger, LEDGER_TALLIES, count);
        if (!first)
            return NULL;
        own->units = (struct ledger_supply){first, first + count, count};
    }
    struct usage_tally *tally =
        ledger_writer_item(&process.ledger, LEDGER_TALLIES, own->units.next);
    own->units.next += units;
    tally->units = units;
    return tally;
}

static uint32_t counted_bytes_of(const struct ledger_site *site)
{
    uint64_t bytes = site->usage.first_bytes_plus_one - 1;
    return bytes <= USAGE_COUNTED_BYTES_MAX && !site->usage.has_mixed_sizes ? bytes : 0;
}

static void note_size(struct usage_site *site, uint64_t bytes)
{
    if (likely(site->first_bytes_plus_one == bytes + 1))
        return;
    if (!site->first_bytes_plus_one)
        site->first_bytes_plus_one = bytes + 1;
    else if (!site->has_mixed_sizes)
        site->has_mixed_sizes = true;
}

/* NULL unless the block's site has dormant ones. */
static struct usage_site *dormant_site_of(const struct live_block *block)
{
    if (block->site >= process.ledger.claimed[LEDGER_SITES])
        return NULL;
    struct usage_site *site = &process.ledger.sites[block->site].usage;
    return site->dormant_blocks ? site : NULL;
}

static void see_size(const struct live_block *block)
{
    struct usage_site *site = dormant_site_of(block);
    if (site)
        note_size(site, block->size_bytes);
}

/* Whether a site's blocks have one size begins to matter when one of them is used. */
static void settle_size(const struct usage_site *site)
{
    if (!dormant.have_unseen_sizes || !site->dormant_blocks || !site->was_mixed ||
        site->has_mixed_sizes || site->first_bytes_plus_one > USAGE_COUNTED_BYTES_MAX + 1)
        return;
    block_table_each(&process.blocks, see_size);
    dormant.have_unseen_sizes = false;
}

/* Another thread may still have a block that was counted before the sizes became mixed. */
__attribute__((noinline)) static struct usage_tally *add_tally(struct usage_thread *own,
                                                               uint32_t site)
{
    const struct usage_site *usage = &process.ledger.sites[site].usage;
    settle_size(usage);
    uint64_t bytes = usage->first_bytes_plus_one - 1;
    bytes = bytes <= usage_most_counted_bytes(usage) ? bytes : 0;
    if (!own->course)
        own->course = (struct usage_course *)claim(own, sizeof *own->course);
    struct usage_tally *tally = claim(own, sizeof *tally + (bytes + 1) * sizeof *tally->steps);
    if (!tally || !own->course)
        return NULL;
    tally->counted_bytes = bytes;
    tally->site = site;
    return own->tallies[site] = tally;
}

static struct usage_tally *tally_of(struct usage_thread *own, uint32_t site)
{
    return likely(own->tallies[site]) ? own->tallies[site] : add_tally(own, site);
}

/* Counts @times accesses to the @offsets of a block. */
static inline void add_to_tally(struct usage_tally *tally, const struct usage_slot *slot,
                                struct range offsets, bool is_write, int times)
{
    tally->bytes[is_write] += times * (offsets.end - offsets.start);
    if (slot->counted_bytes && offsets.end <= tally->counted_bytes) {
        tally->steps[offsets.start][is_write] += times;
        tally->steps[offsets.end][is_write] -= times;
    }
}

static struct usage_slot *begin_life(const struct live_block *block, uint64_t now)
{
    struct usage_slot *slot = slot_of(block->address);
    if (unlikely(!block->site || slot == slots))
        return NULL;
    struct ledger_site *site = &process.ledger.sites[block->site];
    note_size(&site->usage, block->size_bytes);
    *slot = (struct usage_slot){.start = block->address,
                                .site = block->site,
                                .counted_bytes = counted_bytes_of(site),
                                .size_bytes = block->size_bytes,
                                .born_time = now};
    return slot;
}

static void wake_block(void *newcomer, const struct live_block *block)
{
    struct usage_site *site = dormant_site_of(block);
    if (site && block->address != (uintptr_t)newcomer && begin_life(block, 0)) {
        site->dormant_blocks--;
        site->dormant_bytes -= block->size_bytes;
    }
}

/* Returns whether the chunk of @address was dormant. @newcomer is the address of a block that has
 * just been put in the table, or 0. */
__attribute__((noinline)) static bool wake_chunk(uint64_t address, uint64_t newcomer)
{
    if (slot_of(address) != slots || process.ledger.header->attention & LEDGER_STOPPED)
        return false;
    struct range first = slots_find(align_down(address, SLOTS_CHUNK_BYTES));
    if (first.start == first.end)
        return false;
    struct range range = {first.start, align_up(first.end, SLOTS_CHUNK_BYTES)};
    claim_slots(range, first.end - first.start);
    block_table_each_within(&process.blocks, range, wake_block, (void *)newcomer);
    return true;
}

static bool wake(uint64_t address, uint64_t newcomer)
{
    return unlikely(dormant.are_possible) && wake_chunk(address, newcomer);
}

/* For a block that has just been taken out of the table. */
static void wake_taken(const struct live_block *block, uint64_t newcomer)
{
    if (wake(block->address, newcomer))
        wake_block(NULL, block);
}

void usage_counts_wake_all(void)
{
    if (!dormant.are_possible)
        return;
    for (uint32_t i = 0; i < dormant.chunk_count; i++)
        wake_chunk(SLOTS_START + ((uint64_t)dormant.chunks[i] << SLOTS_CHUNK_SHIFT), 0);
    dormant.are_possible = dormant.have_unseen_sizes = false;
}

__attribute__((always_inline)) static inline void
touch(struct usage_thread *own, struct range bytes, bool is_write, uint64_t frame)
{
    if (!slots_contain(bytes.start))
        return;
    struct usage_slot *slot = slot_of(bytes.start);
    if (unlikely(slot == slots) && wake(bytes.start, 0))
        slot = slot_of(bytes.start);
    uint64_t offset = bytes.start - slot->start, size = slot->size_bytes;
    struct usage_tally *tally = slot->site && offset < size ? tally_of(own, slot->site) : NULL;
    if (unlikely(!tally))
        return;
    uint64_t end = offset + min_u64(bytes.end - bytes.start, size - offset);
    if (!slot->used_bytes)
        slot->first_time = own->clock;
    if (end > slot->used_bytes)
        slot->used_bytes =
            size < USAGE_LEAST_TAILED_BYTES ? size : min_u64(size, end + size / TAIL_STEPS);
    slot->last_time = own->clock;
    slot->last_frame = frame;
    add_to_tally(tally, slot, (struct range){offset, end}, is_write, 1);
}

void usage_counts_retract(struct engine_thread *thread, struct range bytes, bool is_write)
{
    if (!slots_contain(bytes.start))
        return;
    const struct usage_slot *slot = slot_of(bytes.start);
    struct usage_tally *tally = usage_thread(thread)->tallies[slot->site];
    struct range offsets = {bytes.start - slot->start,
                            min_u64(bytes.end - slot->start, slot->size_bytes)};
    if (tally && offsets.start < offsets.end)
        add_to_tally(tally, slot, offsets, is_write, -1);
}

void usage_counts_touch(struct engine_thread *thread, struct range bytes, bool is_write,
                        uint64_t pc)
{
    touch(usage_thread(thread), bytes, is_write, probe_frame(modules_find(pc), pc));
}

void usage_counts_touch_both(struct engine_thread *thread, uint64_t source, struct range bytes,
                             bool is_write, uint64_t pc)
{
    uint64_t frame = probe_frame(modules_find(pc), pc);
    touch(usage_thread(thread), range_at(source, range_size(bytes)), false, frame);
    touch(usage_thread(thread), bytes, is_write, frame);
}

/* The site's tallies have no room for offsets, so each thread is to begin a new one. */
static void renew_tallies(struct engine_thread *thread, const void *data)
{
    (void)thread;
    uint32_t site = *(const uint32_t *)data;
    process.ledger.sites[site].usage.has_requested_counts = true;
    THREADS_EACH (other) {
        struct usage_thread *own = usage_thread(other);
        own->tallies[site] = NULL;
        for (struct usage_memo *memo = own->memos; memo < own->memos + USAGE_MEMOS; memo++)
            if (memo->site == site)
                memo->site = 0;
    }
}

bool usage_counts_offsets(struct engine_thread *thread, uint64_t address)
{
    if (!slots_contain(address))
        return false;
    wake(address, 0);
    struct usage_slot *slot = slot_of(address);
    uint32_t site = slot->site;
    if (!site || address - slot->start >= slot->size_bytes ||
        slot->size_bytes > USAGE_REQUESTED_BYTES_MAX)
        return false;
    const struct usage_site *usage = &process.ledger.sites[site].usage;
    if (slot->size_bytes <= USAGE_COUNTED_BYTES_MAX ||
        usage->first_bytes_plus_one != slot->size_bytes + 1)
        return true;
    if (!usage->has_requested_counts)
        stops_run(thread, renew_tallies, &site);
    slot->counted_bytes = slot->size_bytes;
    return true;
}

static void note_time(struct engine_thread *thread)
{
    static uint64_t seen_peak;
    struct usage_thread *own = usage_thread(thread);
    if (unlikely(own->clock - own->shared_clock > UNSHARED_INSTRUCTIONS))
        usage_counts_share_clock(thread);
    if (process.has_ledger && process.ledger.header->peak_bytes != seen_peak) {
        seen_peak = process.ledger.header->peak_bytes;
        process.ledger.header->usage.peak_instructions = own->clock;
    }
}

void usage_counts_allocated(struct engine_thread *thread, const struct heap_block *block)
{
    note_time(thread);
    wake(block->live.address, block->live.address);
    begin_life(&block->live, usage_thread(thread)->clock);
}

/* Returns the tally that the life was added to, or NULL. */
static struct usage_tally *end_life(struct engine_thread *thread, const struct heap_block *block)
{
    struct usage_thread *own = usage_thread(thread);
    struct usage_slot *slot = slot_of(block->live.address);
    struct usage_tally *tally = block->live.site && slot->site ? tally_of(own, slot->site) : NULL;
    if (tally && usage_add_life(tally, own->course, slot, own->clock))
        tally->freed_site = heap_site(thread, ALLOCATOR_PLACE);
    slot->site = slot->used_bytes = 0;
    return tally;
}

void usage_counts_released(struct engine_thread *thread, const struct heap_block *block,
                           const char *releaser)
{
    (void)releaser;
    note_time(thread);
    wake_taken(&block->live, 0);
    end_life(thread, block);
    slots_give(&heap_thread(thread)->slots, block->slot);
}

/* A block that is resized is still wanted, so its life so far has no drag, and it is not void. */
void usage_counts_resized(struct engine_thread *thread, const struct heap_block *old,
                          const struct heap_block *block)
{
    note_time(thread);
    wake_taken(&old->live, block->live.address);
    wake(block->live.address, block->live.address);
    uint64_t now = usage_thread(thread)->clock;
    uint64_t old_bytes = old->live.size_bytes, bytes = block->live.size_bytes;
    struct usage_slot *slot = slot_of(old->live.address), before = *slot;
    slot->first_time = slot->used_bytes ? slot->first_time : now;
    slot->last_time = now;
    slot->used_bytes = old_bytes;
    struct usage_tally *tally = end_life(thread, old);
    if (tally) {
        tally->moved_bytes += min_u64(old_bytes, bytes);
        tally->small_growths += bytes > old_bytes && bytes - old_bytes < old_bytes / 8;
    }
    if (old->slot.start != block->slot.start)
        slots_give(&heap_thread(thread)->slots, old->slot);
    if ((slot = begin_life(&block->live, now)) && before.used_bytes) {
        slot->first_time = slot->last_time = now;
        slot->last_frame = before.last_frame;
        slot->used_bytes = min_u64(before.used_bytes, bytes);
    }
}

/* Until settle_size, a site's blocks are taken to have one size if their sum allows it. */
static void inherit_sites(void)
{
    struct ledger_writer *ledger = &process.ledger;
    for (uint32_t i = 1; i < ledger->claimed[LEDGER_THREADS]; i++)
        ledger_count_flush(ledger, i);
    for (uint32_t i = 1; i < ledger->claimed[LEDGER_SITES]; i++) {
        struct ledger_site *site = &ledger->sites[i];
        if (site->kept_blocks && site->allocator < ALLOCATOR_MMAP)
            site->usage = (struct usage_site){
                .first_bytes_plus_one = site->kept_bytes / site->kept_blocks + 1,
                .has_mixed_sizes = site->kept_bytes % site->kept_blocks != 0,
                .was_mixed = site->usage.was_mixed,
                .dormant_blocks = site->kept_blocks,
                .dormant_bytes = site->kept_bytes};
    }
}

void usage_counts_restart(struct engine_thread *thread)
{
    static struct usage_slot nowhere;
    THREADS_EACH (other) {
        struct usage_thread *own = usage_thread(other);
        private_discard(own->memos, sizeof own->memos);
        private_discard(own->tallies, sizeof own->tallies);
        own->clock = own->shared_clock = 0;
        own->course = NULL;
        own->units = (struct ledger_supply){0};
    }
    private_discard(chunks, SLOTS_CHUNK_COUNT * sizeof *chunks);
    dormant.are_possible = dormant.have_unseen_sizes = process.has_ledger;
    if (process.has_ledger)
        inherit_sites();
    else
        slots = &nowhere;
    usage_counts_attach(thread);
}
