#include "base/map.h"

#include "base/memory.h"

/* Makes room for @count entries in all. */
static void map_reserve(struct map *map, size_t count)
{
    if (likely(count * 4 <= map->capacity * 3))
        return;
    struct map grown = {.capacity = 16};
    while (count * 4 > grown.capacity * 3)
        grown.capacity *= 2;
    grown.entries = NEW_ARRAY(struct map_entry, grown.capacity);
    map_rehash(map, &grown);
    free(map->entries);
    *map = grown;
}

uint32_t map_intern(struct map *map, uint64_t key, uint32_t subkey, uint32_t fresh)
{
    map_reserve(map, map->count + 1);
    struct map_entry *entry = map_probe(map, key, subkey);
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
