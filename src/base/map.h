/* The hash table: from a key of two numbers to an index, usually into a vector.
 * A zeroed map is empty. Not thread-safe. */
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

/** The value stored for the key, or NO_INDEX. */
uint32_t map_find(const struct map *map, uint64_t key, uint32_t subkey);

/** The value stored for the key. If there is none, stores @fresh and returns that. */
uint32_t map_intern(struct map *map, uint64_t key, uint32_t subkey, uint32_t fresh);

/** Makes room for @count entries in all. */
void map_reserve(struct map *map, size_t count);
void map_deinit(struct map *map);
