#include "process/stacks/site_cache.h"

#include <string.h>

#include "ledger/writer/private_memory.h"

enum {
    /* Frames of changing size give one site many hashes. Past this many for each, start again. */
    MOST_HASHES_PER_SITE = 8,
    SPARE_HASHES = 16384,
    /* From the top of the main stack to the frame of _start, and less than to that of main. */
    MOST_START_BYTES = 64,
};

uint64_t site_cache_keys[TRAIL_WORDS_MAX + 4];

void site_cache_start(void)
{
    uint64_t state = __builtin_ia32_rdtsc();
    for (size_t i = 0; i < ARRAY_COUNT(site_cache_keys); i++) {
        state += 0xd6e8feb86659fd93U;
        site_cache_keys[i] = hash_u64(hash_u64(state) ^ state);
    }
}

static void forget_shapes(struct site_cache *sites)
{
    memset(sites->shapes, 0, sizeof sites->shapes);
    private_map_clear(&sites->offsets_by_hash);
    sites->offset_count = 0;
}

void site_cache_adopt(struct site_cache *sites, uint64_t stack_top)
{
    if (sites->offset_count &&
        own_stack_at(stack_top).reached.end != sites->walker.stack.reached.end)
        forget_shapes(sites);
    sites->walker.stack = own_stack_at(stack_top);
}

static void put_first(struct shape *set, unsigned way, struct shape shape)
{
    for (; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = shape;
}

/* The trail as a shape, with its offsets stored once however many shapes have them. */
static bool make_shape(struct site_cache *sites, struct trail *trail, struct shape *shape)
{
    if (trail->count % 2) {
        trail->offsets[trail->count] = trail->offsets[0];
        trail->count++;
    }
    uint64_t seed = site_cache_keys[0] + trail->count;
    for (uint32_t i = 0; i < trail->count; i++)
        seed = hash_u64(seed ^ trail->offsets[i]);
    shape->first = map_find(&sites->offsets_by_hash, seed, trail->count);
    if (shape->first == NO_INDEX) {
        if (trail->count > SHAPE_OFFSETS - sites->offset_count)
            forget_shapes(sites);
        shape->first = sites->offset_count;
        if (!private_map_add(&sites->offsets_by_hash, seed, trail->count, shape->first))
            return false;
        memcpy(&sites->offsets[shape->first], trail->offsets,
               trail->count * sizeof *trail->offsets);
        sites->offset_count += trail->count;
    }
    shape->count = trail->count;
    shape->used_bp = trail->used_bp;
    shape->seed = trail->absolute ? hash_u64(seed ^ shape->sp) : seed;
    return true;
}

static void add_hash(struct site_cache *sites, struct map_entry hash)
{
    if (sites->sites_by_hash.count > sites->index.site_count * MOST_HASHES_PER_SITE + SPARE_HASHES)
        private_map_clear(&sites->sites_by_hash);
    if (hash.value_plus_one && map_find(&sites->sites_by_hash, hash.key, hash.subkey) == NO_INDEX)
        private_map_add(&sites->sites_by_hash, hash.key, hash.subkey, hash.value_plus_one - 1);
}

static bool is_same_shape(const struct shape *a, const struct shape *b)
{
    return a->tag == b->tag && a->sp == b->sp && a->seed == b->seed;
}

static void remember_shape(struct site_cache *sites, struct shape *set, struct shape shape)
{
    unsigned way = 0;
    while (way < SHAPE_WAYS - 1 && !is_same_shape(&set[way], &shape))
        way++;
    if (is_same_shape(&set[way], &shape)) {
        add_hash(sites, set[way].only);
        add_hash(sites, shape.only);
        shape.only.value_plus_one = 0;
    }
    put_first(set, way, shape);
}

/* A program that copies an unwritten local to the heap takes along the pointers of dead frames,
 * and those would hide leaks for good. A new site is rare enough to pay for wiping them. Only a
 * walk that has reached _start shows that this is no coroutine, with live frames below it. */
static void wipe_dead_frames(struct site_cache *sites, struct caller caller)
{
    struct walker *walker = &sites->walker;
    if (walker->trail.repeatable &&
        sites->wiped_stack_top + MOST_START_BYTES - walker->outermost_sp <= 2 * MOST_START_BYTES &&
        own_stack_reach(&walker->stack, caller.sp - 2 * WIPED_STACK_BYTES))
        stack_host_wipe(caller.sp);
}

static uint32_t walk_to_site(struct site_cache *sites, struct caller caller, uint64_t pc,
                             enum allocator allocator)
{
    struct ledger_stack stack = walker_walk(&sites->walker, caller, pc);
    uint32_t known_count = sites->index.site_count;
    uint32_t site = site_index_intern(&sites->index, &process.ledger, &stack, allocator);
    struct shape shape = {.tag = shape_tag(pc, allocator), .sp = caller.sp};
    if (site && sites->walker.trail.repeatable && make_shape(sites, &sites->walker.trail, &shape)) {
        shape.only = shape_hash(sites, &shape, caller);
        shape.only.value_plus_one = site + 1;
        remember_shape(sites, shape_set(sites, caller, shape.tag), shape);
    }
    if (sites->index.site_count != known_count &&
        ledger_site_of_key(allocator).allocator < ALLOCATOR_MMAP)
        wipe_dead_frames(sites, caller);
    return site;
}

uint32_t site_cache_find_slow(struct site_cache *sites, struct caller caller, uint64_t pc,
                              enum allocator allocator)
{
    if (sites->unload_count != process.unload_count) {
        sites->unload_count = process.unload_count;
        private_map_clear(&sites->sites_by_hash);
        forget_shapes(sites);
        walker_forget(&sites->walker);
    }
    uint64_t tag = shape_tag(pc, allocator);
    struct shape *set = shape_set(sites, caller, tag);
    for (unsigned way = 1; way < SHAPE_WAYS; way++)
        prefetch(&sites->offsets[set[way].first]);
    for (unsigned way = 1; way < SHAPE_WAYS; way++) {
        uint32_t site = shape_applies(&set[way], caller, tag)
                            ? shape_find_site(sites, &set[way], caller)
                            : NO_INDEX;
        if (site != NO_INDEX) {
            put_first(set, way, set[way]);
            return site;
        }
    }
    return walk_to_site(sites, caller, pc, allocator);
}
