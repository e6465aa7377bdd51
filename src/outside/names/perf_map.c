#include "names/perf_map.h"

#include <string.h>

struct error *perf_map_read(struct perf_map *map, const char *path)
{
    struct error *error = buffer_read_file(&map->contents, path);
    if (error)
        return error;
    map->path = memory_string(path);
    for (char *rest = buffer_text(&map->contents); rest;) {
        char *line = strsep(&rest, "\r\n"), *size, *name;
        uint64_t start = strtoull(line, &size, 16), bytes = strtoull(size, &name, 16);
        size_t spaces = strspn(name, " \t");
        if (name > size && spaces && name[spaces])
            range_index_add(&map->by_address, range_at(start, bytes),
                            text_vector_push(&map->names, name + spaces));
    }
    range_index_sort(&map->by_address);
    return NULL;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address, uint64_t *start)
{
    const struct indexed_range *entry = range_index_highest(&map->by_address, address);
    if (!entry)
        return NULL;
    *start = entry->range.start;
    return map->names.items[entry->value];
}

void perf_map_deinit(struct perf_map *map)
{
    free(map->path);
    buffer_deinit(&map->contents);
    text_vector_deinit(&map->names);
    range_index_deinit(&map->by_address);
}
