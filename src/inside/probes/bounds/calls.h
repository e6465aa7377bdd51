/* Checks the buffers that a program with debug information hands to the C library, at the call. */
#pragma once

#include "engine/code/ops.h"
#include "engine/thread.h"
#include "probes/bounds/outlines.h"

/** For a FACT_CALL, even one that is retired. */
void calls_add_fact(struct ops *ops, struct known_fact *known);

/** For a FACT_RETURNED. */
callout_function calls_on_return;
