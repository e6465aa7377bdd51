/* Keeps the strings outside the heap that objects point to, such as literals. */
#pragma once

#include "recording/recording.h"
#include "target/target.h"

/** Fills `outside_texts` of a @snapshot that has its data. */
void outside_texts_keep(const struct target *target, struct recording *recording,
                        struct snapshot *snapshot);
