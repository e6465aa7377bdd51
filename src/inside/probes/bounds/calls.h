/* Checks the buffers that a program with debug information hands to the C library, at the call. */
#pragma once

#include "engine/thread.h"

/** For FACT_CALL and FACT_RETURNED. The data is a pointer to the fact. */
callout_function calls_on_call, calls_on_return;
