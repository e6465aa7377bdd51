/* The references and misses with which Cachegrind and Callgrind close. */
#pragma once

#include "formats/valgrind/valgrind_log.h"

/** The two tools space the same lines a little differently. */
enum events_layout {
    LAYOUT_OF_CACHEGRIND,
    LAYOUT_OF_CALLGRIND
};

/** From "I refs:" on, as far as the recording of @log has simulated. */
void valgrind_log_events(const struct valgrind_log *log, const struct event_counts *totals,
                         enum events_layout layout);
