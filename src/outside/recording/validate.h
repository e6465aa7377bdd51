/* The rules that recording.h states, as a test. */
#pragma once

#include "recording/recording.h"

/** NULL if every reference in @recording is in range. Otherwise the kind of record that breaks
 *  the rules, such as "a site". */
const char *recording_find_invalid(const struct recording *recording);

/** The same for the tables of a snapshot. Its long arrays are checked as they are read. */
const char *snapshot_find_invalid(const struct recording *recording,
                                  const struct snapshot *snapshot);
