/* Sums of allocation sites: the rows of `top` and `leaks`. */
#pragma once

#include "analysis/sites/frames.h"

/** The sum of one or more sites. */
struct group {
    /* thread and allocator are NO_INDEX where the sites differ. In a group of leaks, `end` is the
     * leaked amount and the other figures are 0. */
    struct site sum;
    uint32_t kind;            /* of leak; 0 in other groups */
    uint32_t site_count;      /* over 1, sum.maximum is only an upper bound */
    struct stack_place place; /* the first of the frames that its sites share */
    uint64_t indirect_bytes;  /* as in `struct leak` */
};

DEFINE_VECTOR(group_vector, struct group)

/** A group of one site, or of one leak, at the innermost frame. */
struct group group_of_site(const struct site *site);
struct group group_of_leak(const struct recording *recording, const struct leak *leak);

void group_add(struct group *group, const struct group *more);

/** For sorting groups of leaks as Memcheck does its loss records, smallest first. */
int groups_compare_losses(const void *left, const void *right);

#define WHOLE_STACK UINT32_MAX

/** What sites must share to be one group: @depth frames that are the same at @grain, counted from
 *  the one that roles_site gives. GRAIN_STACK with WHOLE_STACK asks for equal stacks. */
struct grouping {
    enum grain grain;
    uint32_t depth;
    /* Whole stacks need only the same lines, as the copies of a call in an unrolled loop have. */
    bool joins_look_alikes;
};

#define WHOLE_STACKS ((struct grouping){GRAIN_STACK, WHOLE_STACK, false})

/** The caller of @place; at GRAIN_MODULE, the first caller in another module. */
struct stack_place grouping_step(const struct recording *recording, struct stack_place place,
                                 enum grain grain);

/** Collects groups. Fill in the first two members and leave the others zeroed. */
struct grouper {
    struct roles *roles;
    struct grouping grouping;
    bool counts_allocator; /* as Memcheck does: a pool has none, and so one frame more to share */
    struct group_vector groups;
    struct map frames, paths, by_path;
};

/** Adds @group to the one of its kind that shares its frames, and returns that one's index. */
uint32_t grouper_add(struct grouper *grouper, struct group group);
void grouper_deinit(struct grouper *grouper);

enum measure {
    MEASURE_PEAK,
    MEASURE_TOTAL,
    MEASURE_END,
    MEASURE_MAXIMUM,
    MEASURE_ALLOCATIONS,
    MEASURE_SHORT_LIVED,
    MEASURE_LIFETIME, /* the mean; after `usage`, in instructions */
    /* These need `usage`. */
    MEASURE_READ,
    MEASURE_WRITTEN,
    MEASURE_ACCESSED,
    MEASURE_LAG, /* the four phases, in MEASURE_PHASE_UNIT bytes times instructions */
    MEASURE_USE,
    MEASURE_DRAG,
    MEASURE_VOID,
    MEASURE_END_BLOCKS
};

enum {
    MEASURE_PHASE_UNIT = 1024
};

uint64_t measure_of(const struct site *site, enum measure measure);

/** Puts the @limit largest groups first, in order. The rest follow in no order. */
void groups_rank(struct group *groups, size_t count, enum measure measure, size_t limit);
