/* The probe behind `dowse calls`: counts each block, and times each call in instructions. */
#pragma once

#include "engine/probe.h"

extern const struct probe calls_probe;

/** What its `start` does after probe_open. */
bool calls_start_counting(const struct probe_start *how);
