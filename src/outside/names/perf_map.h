/* The names that a JIT compiler gives its code in /tmp/perf-PID.map: lines of "START SIZE NAME".
 * A zeroed map is empty. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"
#include "names/range_index.h"

struct perf_map {
    char *path; /* NULL until one is read */
    struct buffer contents;
    struct text_vector names;
    struct range_index by_address;
};

/** Reads the file into an empty map. Lines of another form are skipped, since the program may be
 *  writing the last. */
struct error *perf_map_read(struct perf_map *map, const char *path);

/** The name of the code at @address, or NULL. Memory is reused, so the latest line counts. */
const char *perf_map_find(const struct perf_map *map, uint64_t address, uint64_t *start);

void perf_map_deinit(struct perf_map *map);
