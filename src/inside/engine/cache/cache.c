#include "engine/cache/cache.h"

#include <string.h>
#include <sys/mman.h>

#include "base/invariant.h"
#include "base/search.h"
#include "base/syscall.h"
#include "engine/cache/links.h"
#include "engine/cache/translate.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "engine/services/returns.h"
#include "engine/services/stops.h"
#include "engine/x86/emit.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

/* The cache holds the hot code and then the cold code. Within 2 GB of it lie most of
 * the modules that are loaded later, and so the data that their code reaches through rip. */
enum {
    AREA_BYTES_MAX = 128 << 20,
    AREA_SHARE = 32, /* of a tight limit */
    AREA_BYTES_PER_BLOCK = 128,
    EXITS_PER_BLOCK = 2,
    MARKS_PER_BLOCK = 8,
    FAULT_SITES_PER_BLOCK = 6,
    BLOCK_FAULT_SITES_MAX = 16 * BLOCK_INSTRUCTIONS_MAX,
    FIRST_STONE_OFFSET = 128, /* after the code for departures */
    STONES_MAX = 8,
    STONE_BYTES = 16,
    SHARED_CODE_BYTES = FIRST_STONE_OFFSET + STONES_MAX * STONE_BYTES,
    TINY_BLOCKS_MAX = 1500,
    BUCKETS = 2 * TABLE_ENTRIES, /* they share a huge page with the tables */
};

struct cache cache;

static size_t area_bytes, blocks_max;

static void fill_tables(void)
{
    for (unsigned arrival = 0; arrival < ARRIVAL_COUNT; arrival++)
        for (unsigned i = 0; i < TABLE_ENTRIES; i++)
            atomic_store_explicit(&cache.tables[arrival][i], cache.miss_code[arrival],
                                  memory_order_relaxed);
}

static void make_empty(void)
{
    cache.hot = cache.start + SHARED_CODE_BYTES;
    cache.cold = cache.start + area_bytes;
    cache.block_count = cache.exit_count = 1;
    cache.mark_count = cache.fault_site_count = 0;
    memset(cache.buckets, 0, BUCKETS * sizeof *cache.buckets);
    private_map_clear(&cache.by_page);
}

void cache_init(void)
{
    area_bytes = align_up(min_u64(AREA_BYTES_MAX, footprint_room() / AREA_SHARE), 1 << 20);
    blocks_max = area_bytes / AREA_BYTES_PER_BLOCK;
    size_t code_bytes = 2 * area_bytes;
    cache.blocks = engine_allocate_huge(blocks_max * sizeof *cache.blocks);
    cache.exits = engine_allocate_huge(EXITS_PER_BLOCK * blocks_max * sizeof *cache.exits);
    cache.marks = engine_allocate(MARKS_PER_BLOCK * blocks_max * sizeof *cache.marks);
    cache.fault_sites =
        engine_allocate(FAULT_SITES_PER_BLOCK * blocks_max * sizeof *cache.fault_sites);
    cache.tables = engine_allocate_huge((ARRIVAL_COUNT + 1) * sizeof *cache.tables);
    cache.buckets = (uint32_t *)cache.tables[ARRIVAL_COUNT];
    cache.start = engine_allocate_huge(code_bytes);
    if (RAW_SYSCALL(mprotect, (long)cache.start, code_bytes, PROT_READ | PROT_WRITE | PROT_EXEC))
        message_fatal("this system allows no memory that is both writable and executable");

    struct emitter code = {.next = cache.start};
    cache.departure_code = code.next;
    emit_unary(&code, OP_JUMP_TO, THREAD_FIELD(switch_enter));
    for (unsigned arrival = 0; arrival < ARRIVAL_COUNT; arrival++) {
        cache.miss_code[arrival] = code.next;
        emit_departure(&code, departure_of(DEPARTURE_MISS, arrival));
    }
    fill_tables();
    make_empty();
}

bool cache_contains(uint64_t host_address)
{
    return host_address - (uintptr_t)cache.start < 2 * area_bytes;
}

struct block *cache_block_at(uint64_t host_address)
{
    uint32_t offset = cache_offset((const uint8_t *)host_address);
    const struct block *blocks = cache.blocks + 1; /* Number 0 is unused. */
    size_t started = LOWER_BOUND(i, cache.block_count - 1,
                                 (offset < area_bytes ? blocks[i].hot : blocks[i].cold) <= offset);
    return started ? &cache.blocks[started] : NULL;
}

bool cache_has_room(void)
{
    if (cache.block_count + 2 > (engine.stress.tiny ? TINY_BLOCKS_MAX : blocks_max) ||
        cache.exit_count + BLOCK_INSTRUCTIONS_MAX + 2 > EXITS_PER_BLOCK * blocks_max ||
        cache.mark_count + BLOCK_INSTRUCTIONS_MAX > MARKS_PER_BLOCK * blocks_max ||
        cache.fault_site_count + BLOCK_FAULT_SITES_MAX > FAULT_SITES_PER_BLOCK * blocks_max ||
        cache_offset(cache.hot) + 2 * BLOCK_BYTES_MAX > area_bytes ||
        cache_offset(cache.cold) + 2 * BLOCK_BYTES_MAX > 2 * area_bytes)
        cache.is_full = true;
    return !cache.is_full;
}

struct block *cache_add_block(uint64_t address, enum block_kind kind)
{
    struct block *block = &cache.blocks[cache.block_count++];
    *block = (struct block){
        .address = address,
        .hot = cache_offset(cache.hot),
        .cold = cache_offset(cache.cold),
        .first_mark = cache.mark_count,
        .first_exit = cache.exit_count,
        .kind = kind,
    };
    return block;
}

struct fault_site *cache_add_fault_site(const uint8_t *code)
{
    cache.fault_sites[cache.fault_site_count] =
        (struct fault_site){.offset = cache_offset(code), .end = cache_offset(code) + 1};
    return &cache.fault_sites[cache.fault_site_count++];
}

uint64_t cache_resume_after_fault(uint64_t host_address)
{
    uint32_t offset = cache_offset((const uint8_t *)host_address);
    size_t found = LOWER_BOUND(i, cache.fault_site_count, cache.fault_sites[i].end <= offset);
    return found < cache.fault_site_count && cache.fault_sites[found].offset <= offset
               ? (uintptr_t)cache.start + cache.fault_sites[found].resume
               : 0;
}

const uint8_t *cache_find_stepping_stone(uint64_t address)
{
    static const uint8_t jump_through_next_word[8] = {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc};
    uint64_t *stone = (uint64_t *)(cache.start + FIRST_STONE_OFFSET);
    while (stone[1] && stone[1] != address)
        stone += STONE_BYTES / sizeof *stone;
    INVARIANT((uint8_t *)stone < cache.start + SHARED_CODE_BYTES);
    if (!stone[1]) {
        memcpy(stone, jump_through_next_word, sizeof *stone);
        stone[1] = address;
    }
    return (const uint8_t *)stone;
}

/* Neighbouring code has neighbouring buckets, which a hash would scatter over memory. */
static uint32_t *bucket_of(uint64_t address)
{
    return &cache.buckets[address / 8 % BUCKETS];
}

static void list_block(struct block *block)
{
    block->next_in_bucket = *bucket_of(block->address);
    *bucket_of(block->address) = block - cache.blocks;
}

bool cache_has_block(uint64_t address)
{
    for (uint32_t number = *bucket_of(address); number;
         number = cache.blocks[number].next_in_bucket)
        if (cache.blocks[number].address == address && !cache.blocks[number].is_dead)
            return true;
    return false;
}

static unsigned version_for(const struct exit *exit)
{
    bool (*enters_function)(uint64_t) = engine.probe->enters_function;
    bool is_entry =
        enters_function && (exit->arrival == ARRIVAL_CALL ||
                            (exit->arrival == ARRIVAL_JUMP && enters_function(exit->target)));
    bool has_returned = exit->arrival == ARRIVAL_PLAIN && returns_are_watched_at(exit->target) &&
                        cache.blocks[exit->block].kind == BLOCK_GATE;
    return (is_entry ? VERSION_ENTRY : 0) | (has_returned ? VERSION_RETURNED : 0) |
           (exit->flags_are_saved ? VERSION_FLAGS_SAVED : 0) | (exit->is_step ? VERSION_ALONE : 0);
}

static bool serves(const struct block *block, uint64_t address, unsigned version)
{
    unsigned differences = block->version ^ version;
    return block->address == address && block->kind == BLOCK_CODE &&
           (!differences || (differences == VERSION_FLAGS_SAVED && block->ignores_flags));
}

struct block *cache_find_block(const struct exit *exit)
{
    uint64_t address = exit->target;
    unsigned version = version_for(exit);
    bool is_repeat = cache.was_flushed;
    for (uint32_t *link = bucket_of(address); *link; link = &cache.blocks[*link].next_in_bucket) {
        struct block *known = &cache.blocks[*link];
        if (!serves(known, address, version))
            continue;
        if (!known->is_dead)
            return known;
        *link = known->next_in_bucket;
        is_repeat = true;
        break;
    }
    struct block *block = translate_block(address, version, is_repeat);
    list_block(block);
    uint32_t neighbour = map_find(&cache.by_page, address / PAGE_BYTES, 0);
    block->next_on_page = neighbour == NO_INDEX ? 0 : neighbour;
    engine_map_set(&cache.by_page, address / PAGE_BYTES, 0, block - cache.blocks);
    return block;
}

struct block *cache_find_gate(uint64_t address, enum arrival arrival)
{
    for (uint32_t number = *bucket_of(address); number;
         number = cache.blocks[number].next_in_bucket) {
        struct block *known = &cache.blocks[number];
        if (known->address == address && known->kind == BLOCK_GATE &&
            cache.exits[known->first_exit].arrival == arrival)
            return known;
    }
    uint8_t *_Atomic *chain = &cache.tables[arrival][address % TABLE_ENTRIES];
    struct block *gate = translate_gate(address, arrival, *chain);
    list_block(gate);
    *chain = cache.start + gate->hot;
    return gate;
}

static void invalidate_on_page(uint64_t page, struct range range)
{
    uint32_t first = map_find(&cache.by_page, page, 0);
    if (first == NO_INDEX)
        return;
    for (uint32_t *link = &first; *link;) {
        struct block *block = &cache.blocks[*link];
        if (block->address < range.end && range.start < block->address + block->source_bytes)
            links_kill(block);
        if (block->is_dead)
            *link = block->next_on_page;
        else
            link = &block->next_on_page;
    }
    engine_map_set(&cache.by_page, page, 0, first);
}

void cache_invalidate(struct range range)
{
    /* A block is listed under its first page, and may reach into the next. */
    uint64_t first = range.start / PAGE_BYTES;
    for (uint64_t page = first - (first > 0); page * PAGE_BYTES < range.end; page++)
        invalidate_on_page(page, range);
}

void cache_invalidate_all(void)
{
    for (uint32_t i = 1; i < cache.block_count; i++)
        if (cache.blocks[i].kind == BLOCK_CODE)
            links_kill(&cache.blocks[i]);
}

static void discard_used(void *start, const void *end)
{
    private_discard(start, align_down((uintptr_t)end - (uintptr_t)start, PAGE_BYTES));
}

void cache_discard(void)
{
    discard_used(cache.start, cache.hot);
    discard_used(cache.start + area_bytes, cache.cold);
    discard_used(cache.blocks, cache.blocks + cache.block_count);
    discard_used(cache.exits, cache.exits + cache.exit_count);
    discard_used(cache.marks, cache.marks + cache.mark_count);
    cache.block_count = cache.exit_count = 1;
}

void cache_close(void)
{
    if (!cache.closings++)
        links_write_all();
}

void cache_reopen(void)
{
    if (!--cache.closings)
        links_write_all();
}

static bool cache_is_deserted(void)
{
    for (const struct engine_thread *thread = threads; thread; thread = thread->older)
        if (thread->in_cache)
            return false;
    return true;
}

/* The lock is dropped between attempts, since other threads need it on their way out. */
static void try_to_flush(void)
{
    engine_lock();
    if (cache.is_full && cache_is_deserted()) {
        fill_tables();
        make_empty();
        if (cache.is_flushing)
            cache_reopen();
        cache.is_flushing = false;
        cache.was_flushed = true;
        cache.is_full = false;
    } else if (cache.is_full && !cache.is_flushing) {
        cache.is_flushing = true;
        cache_close();
    }
    engine_unlock();
    if (cache.is_full)
        RAW_SYSCALL(sched_yield, 0);
}

void cache_enter(struct engine_thread *thread)
{
    /* Both are sequentially consistent: either this thread sees the cache full, or the one that
     * flushes sees this one inside. */
    for (thread->in_cache = true; unlikely(cache.is_full || cache.closings);
         thread->in_cache = true) {
        thread->in_cache = false;
        stops_begin_rest(thread, false);
        try_to_flush();
        stops_end_rest(thread);
    }
}

void cache_leave(struct engine_thread *thread)
{
    if (thread->pinned) {
        engine_lock();
        links_unpin(&cache.blocks[thread->pinned]);
        thread->pinned = 0;
        engine_unlock();
    }
    atomic_store_explicit(&thread->in_cache, false, memory_order_release);
}
