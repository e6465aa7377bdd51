#include "base/map.h"

#include "base/memory.h"

static void grow(struct map *map)
{
    struct map grown = {.capacity = max_u64(2 * map->capacity, 16)};
    grown.entries = NEW_ARRAY(struct map_entry, grown.capacity);
    map_rehash(map, &grown);
    free(map->entries);
    *map = grown;
}

uint32_t map_intern(struct map *map, uint64_t key, uint32_t subkey, uint32_t fresh)
{
    if (unlikely((map->count + 1) * 4 > map->capacity * 3))
        grow(map);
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
