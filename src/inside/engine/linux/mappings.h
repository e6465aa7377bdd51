/* The system calls that change what memory holds code. */
#pragma once

#include "engine/probe.h"

long mappings_call(struct system_call call);
