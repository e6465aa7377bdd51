/* What the decoder needs of the engine, for the one file of a test that links it. */
#pragma once

#include <stdlib.h>

#include "engine/engine.h"

void *engine_allocate(size_t bytes)
{
    return calloc(1, bytes);
}

void engine_map_set(struct map *map, uint64_t key, uint32_t subkey, uint32_t value)
{
    if (map_intern(map, key, subkey, value) != value)
        abort(); /* The decoder has missed a form that it knew. */
}
