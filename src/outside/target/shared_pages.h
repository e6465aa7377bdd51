/* Which pages of a live process's shared mapping hold anything. The process's own page tables do
 * not say: fork does not copy them. Reading a page that does not exist would make it. */
#pragma once

#include "target/target.h"

/** As target_used_ranges, for a @range within the shared @mapping of process @pid. */
bool shared_pages_find(pid_t pid, const struct target_mapping *mapping, struct range range,
                       struct range_vector *out);
