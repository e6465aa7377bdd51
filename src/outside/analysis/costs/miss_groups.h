/* Sums of data misses by allocation site: the rows of `dowse costs --data`. */
#pragma once

#include "analysis/sites/groups.h"

struct miss_group {
    struct stack_place place; /* the first of the frames that its sites share */
    uint64_t counts[DATA_MISS_COUNT];
    struct range parts; /* of the `parts` */
};

DEFINE_VECTOR(miss_group_vector, struct miss_group)

/** The groups, and the parts of each, are in order: the most misses first. */
struct miss_groups {
    struct miss_group_vector groups;
    struct data_miss_vector parts; /* their `stack` means nothing */
    uint64_t in_blocks[DATA_MISS_COUNT];
    enum cost_event event;
};

/** They are ranked by @event, or for EVENT_IR by all the misses of D1. */
void miss_groups_init(struct miss_groups *out, struct roles *roles, struct grouping grouping,
                      enum cost_event event);
void miss_groups_deinit(struct miss_groups *groups);

/** How many parts of @group have a thousandth or more of the misses in all blocks. */
size_t miss_groups_count_notable(const struct miss_groups *groups, const struct miss_group *group);
