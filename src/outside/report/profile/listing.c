#include "report/profile/listing.h"

struct listing listing_rank(struct grouper *grouper, enum measure measure, size_t limit)
{
    struct group_vector *groups = &grouper->groups;
    struct listing listing = {.grouping = grouper->grouping,
                              .measure = measure,
                              .groups = groups,
                              .shown = min_u64(groups->count, limit)};
    groups_rank(groups->items, groups->count, measure, listing.shown);
    VECTOR_EACH (group, groups)
        group_add(&listing.matched, group);
    return listing;
}
