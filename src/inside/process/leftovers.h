/* Clears memory without making any more of it resident. */
#pragma once

#include "base/macros.h"

/** Zeroes the parts of @range, a block's bytes, that an earlier owner may have written to. */
void leftovers_clear(struct range range, bool is_glibc);
