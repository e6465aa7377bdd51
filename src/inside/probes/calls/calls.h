/* The probe behind `dowse calls`: counts each block, and times each call in instructions. */
#pragma once

#include "engine/probe.h"

extern const struct probe calls_probe;
