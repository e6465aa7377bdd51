/* Which values each object holds, for a snapshot with --contents. */
#pragma once

#include "types/walk.h"

/** Fills `data_types`, `data_fields` and `data_parts` of @snapshot, once a walk that keeps its
 *  claims is over. */
void held_values_export(struct walk *walk, struct snapshot *snapshot, struct strings *strings);
