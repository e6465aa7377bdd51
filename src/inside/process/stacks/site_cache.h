/* From a call of the allocator to its site, nearly always without unwinding.
 *
 * Unwinding is a chain of dependent loads. But a call from the same stack pointer and return
 * address as an earlier one mostly has its other return addresses at the same offsets too. So the
 * cache keeps those offsets, as a shape, and hashes the words there with independent loads. If the
 * hash is one that a real walk gave for this shape, the words are the same, and so is the stack.
 * The hash is NH, the universal hash of UMAC; 96 bits of it are compared.
 *
 * Each thread has a cache of its own. A zeroed one needs only its thread and stack set. */
#pragma once

#include "process/stacks/walker.h"

enum {
    SHAPE_WAYS = 4,
    SHAPE_SETS = 1024,
    SHAPE_OFFSETS = 1 << 18,
};

struct shape {
    uint64_t tag;   /* of the stack pointer, return address and allocator */
    uint64_t sp;    /* exact, since it makes the offsets safe to read */
    uint64_t seed;  /* stands for the offsets */
    uint32_t first; /* in the cache's offsets */
    uint16_t count; /* even */
    uint16_t used_bp;
    /* Most shapes have one site, and keep it here. If its value is 0, they are in sites_by_hash. */
    struct map_entry only;
};

struct site_cache {
    uint32_t unload_count;
    uint32_t offset_count;
    uint64_t wiped_stack_top; /* of the main thread, if its dead frames are to be wiped; else 0 */
    struct map sites_by_hash;
    struct map offsets_by_hash;
    struct site_index index;
    struct walker walker;
    _Alignas(64) struct shape shapes[SHAPE_SETS][SHAPE_WAYS]; /* the last one used comes first */
    uint16_t offsets[SHAPE_OFFSETS];
};

extern uint64_t site_cache_keys[TRAIL_WORDS_MAX + 4];

/** Once, before any lookup. */
void site_cache_start(void);

/** For a new thread that takes over the cache, and has its stack below @stack_top. */
void site_cache_adopt(struct site_cache *sites, uint64_t stack_top);

uint32_t site_cache_find_slow(struct site_cache *sites, struct caller caller, uint64_t pc,
                              enum allocator allocator);

static inline uint64_t shape_tag(uint64_t pc, enum allocator allocator)
{
    return pc | (uint64_t)allocator << 56;
}

static inline struct shape *shape_set(struct site_cache *sites, struct caller caller, uint64_t tag)
{
    return sites->shapes[((tag + (caller.sp << 20)) * 0x9e3779b97f4a7c15U >> 40) % SHAPE_SETS];
}

/** The place in sites_by_hash for the stack's present words. */
static inline struct map_entry shape_hash(const struct site_cache *sites, const struct shape *shape,
                                          struct caller caller)
{
    const uint64_t *keys = site_cache_keys;
    const uint64_t *words = caller_words(caller);
    const uint16_t *offsets = &sites->offsets[shape->first];
    uint64_t bp = shape->used_bp ? caller.bp : 0;
    __uint128_t sum = (__uint128_t)(shape->tag + keys[0]) * (bp + keys[1]) + shape->seed;
    for (size_t i = 0; i < shape->count; i += 2) {
        uint64_t first = words[offsets[i]] + keys[i + 2];
        uint64_t second = words[offsets[i + 1]] + keys[i + 3];
        sum += (__uint128_t)first * second;
    }
    return (struct map_entry){.key = sum, .subkey = (sum >> 64) ^ (sum >> 96)};
}

static inline bool shape_applies(const struct shape *shape, struct caller caller, uint64_t tag)
{
    return shape->tag == tag && shape->sp == caller.sp;
}

__attribute__((always_inline)) static inline uint32_t
shape_find_site(const struct site_cache *sites, const struct shape *shape, struct caller caller)
{
    struct map_entry hash = shape_hash(sites, shape, caller);
    if (!shape->only.value_plus_one)
        return map_find(&sites->sites_by_hash, hash.key, hash.subkey);
    bool is_same = shape->only.key == hash.key && shape->only.subkey == hash.subkey;
    return is_same ? shape->only.value_plus_one - 1 : NO_INDEX;
}

/** The site in the ledger, or 0 if there is no room for it. @pc is as for walker_walk. */
__attribute__((always_inline)) static inline uint32_t site_cache_find_at(struct site_cache *sites,
                                                                         struct caller caller,
                                                                         uint64_t pc,
                                                                         enum allocator allocator)
{
    uint64_t tag = shape_tag(pc, allocator);
    const struct shape *shape = shape_set(sites, caller, tag);
    if (likely(shape_applies(shape, caller, tag) && sites->unload_count == process.unload_count)) {
        uint32_t site = shape_find_site(sites, shape, caller);
        if (likely(site != NO_INDEX))
            return site;
    }
    return site_cache_find_slow(sites, caller, pc, allocator);
}

__attribute__((always_inline)) static inline uint32_t
site_cache_find(struct site_cache *sites, struct caller caller, enum allocator allocator)
{
    return site_cache_find_at(sites, caller, caller_pc(caller), allocator);
}
