/* A set of addresses, as ranges in order of which none touches another. */
#pragma once

#include "base/macros.h"

struct range_set {
    struct range *items;
    size_t count, capacity;
};

/** Ends the process if there is no memory. */
void range_set_init(struct range_set *set, size_t capacity);

/** The first stretch of members within @range. If there is none, it is empty and at @range.end. */
struct range range_set_first(const struct range_set *set, struct range range);

static inline bool range_set_overlaps(const struct range_set *set, struct range range)
{
    return range_set_first(set, range).start < range.end;
}

static inline bool range_set_contains(const struct range_set *set, uint64_t address)
{
    return range_set_overlaps(set, range_at(address, 1));
}

/** Ends the process if the set is full. */
void range_set_assign(struct range_set *set, struct range range, bool is_member);
