/* Numbers as a person writes them, on the command line or in a filter. Each function is false
 * unless all of @text is such a number, and it fits. Letters may be of either case. */
#pragma once

#include "base/macros.h"

/** Decimal, or hexadecimal after 0x. */
bool units_read_count(const char *text, uint64_t *count);

/** Bytes, or with k, m, g or t, which are powers of 1024: "4k", "1.5MiB". A fraction needs a unit,
 *  and is rounded down. */
bool units_read_size(const char *text, uint64_t *bytes);

/** Seconds, or with us, ms, s, m, min or h. It is rounded down. */
bool units_read_duration(const char *text, uint64_t *microseconds);
