/* Which pages of a process are in memory. */
#pragma once

#include "target/target.h"

struct residency {
    struct range_vector pages; /* a set, as in base/ranges.h */
    uint64_t kernel_bytes;     /* the kernel's own count of them */
};

struct error *residency_read(pid_t pid, struct residency *out);

/** For a core, which does not say: the pages that it has and that are not all zeros. */
void residency_estimate(const struct target *target, struct residency *out);

/** Adds the pages of @range that are not all zeros to the set @out, which ends no later. */
void residency_find_filled(const struct target *target, struct range range,
                           struct range_vector *out);

void residency_deinit(struct residency *residency);
