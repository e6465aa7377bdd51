#include "base/map.h"

#include "base/memory.h"

static struct map_entry *probe(const struct map *map, uint64_t key, uint32_t subkey)
{
    for (size_t slot = hash_u64(hash_u64(key) + subkey);; slot++) {
        struct map_entry *entry = &map->entries[slot & (map->capacity - 1)];
        if (!entry->value_plus_one || (entry->key == key && entry->subkey == subkey))
            return entry;
    }
}

void map_reserve(struct map *map, size_t count)
{
    if (likely(count * 4 <= map->capacity * 3))
        return;
    struct map grown = {.count = map->count, .capacity = 16};
    while (count * 4 > grown.capacity * 3)
        grown.capacity *= 2;
    grown.entries = NEW_ARRAY(struct map_entry, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const struct map_entry *entry = &map->entries[i];
        if (entry->value_plus_one)
            *probe(&grown, entry->key, entry->subkey) = *entry;
    }
    free(map->entries);
    *map = grown;
}

uint32_t map_find(const struct map *map, uint64_t key, uint32_t subkey)
{
    return map->count ? probe(map, key, subkey)->value_plus_one - 1 : NO_INDEX;
}

uint32_t map_intern(struct map *map, uint64_t key, uint32_t subkey, uint32_t fresh)
{
    map_reserve(map, map->count + 1);
    struct map_entry *entry = probe(map, key, subkey);
    if (!entry->value_plus_one) {
        *entry = (struct map_entry){key, subkey, fresh + 1};
        map->count++;
    }
    return entry->value_plus_one - 1;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
