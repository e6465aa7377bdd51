/* `dowse run`, for a program that the tracker cannot be loaded into. It checks no access. */
#pragma once

#include "engine/probe.h"

extern const struct probe run_probe;
