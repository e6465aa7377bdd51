/* Which pages of a live process are in memory. */
#pragma once

#include "target/target.h"

struct residency {
    struct range_vector pages; /* a set, as in base/ranges.h */
    uint64_t kernel_bytes;     /* the kernel's own count of them */
};

struct error *residency_read(pid_t pid, struct residency *out);
void residency_deinit(struct residency *residency);
