/* What the decoder needs of the engine, for the one file of a test that links it. */
#pragma once

#include <stdlib.h>

#include "engine/engine.h"

void *engine_allocate_huge(size_t bytes)
{
    return calloc(1, bytes);
}
