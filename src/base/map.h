/* The hash table: from a key of two numbers to an index, usually into a vector.
 * A zeroed map is empty. Not thread-safe. The inline functions are freestanding. */
#pragma once

#include "base/macros.h"

struct map_entry {
    uint64_t key;
    uint32_t subkey;
    uint32_t value_plus_one; /* 0 in a free entry */
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/** The entry that holds the key, or the free one where it belongs. The map has a capacity. */
static inline struct map_entry *map_probe(const struct map *map, uint64_t key, uint32_t subkey)
{
    for (size_t slot = hash_u64(key + subkey * 0xd6e8feb86659fd93U);; slot++) {
        struct map_entry *entry = &map->entries[slot & (map->capacity - 1)];
        if (!entry->value_plus_one || (entry->key == key && entry->subkey == subkey))
            return entry;
    }
}

/** The value stored for the key, or NO_INDEX. */
static inline uint32_t map_find(const struct map *map, uint64_t key, uint32_t subkey)
{
    return map->count ? map_probe(map, key, subkey)->value_plus_one - 1 : NO_INDEX;
}

/** Copies the entries of @from into the empty and larger @to. */
static inline void map_rehash(const struct map *from, struct map *to)
{
    for (size_t i = 0; i < from->capacity; i++) {
        const struct map_entry *entry = &from->entries[i];
        if (entry->value_plus_one)
            *map_probe(to, entry->key, entry->subkey) = *entry;
    }
    to->count = from->count;
}

/** The value stored for the key. If there is none, stores @fresh and returns that. */
uint32_t map_intern(struct map *map, uint64_t key, uint32_t subkey, uint32_t fresh);

/** For a map that serves as a set. Returns whether the key is new. */
static inline bool map_add(struct map *map, uint64_t key, uint32_t subkey)
{
    size_t count = map->count;
    return map_intern(map, key, subkey, count) == count;
}

void map_deinit(struct map *map);
