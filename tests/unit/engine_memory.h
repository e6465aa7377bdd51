/* What the decoder needs of the engine, for the one file of a test that links it. */
#pragma once

#include <stdlib.h>

#include "engine/engine.h"
#include "ledger/writer/footprint.h"

void *engine_allocate_huge(size_t bytes)
{
    return calloc(1, bytes);
}

void *engine_allocate(size_t bytes)
{
    return calloc(1, bytes);
}

uint64_t footprint_room(void)
{
    return UINT64_MAX;
}
