/* What `top` and `leaks` have chosen to show. */
#pragma once

#include "analysis/sites/site_tree.h"

struct listing {
    struct grouping grouping;
    enum measure measure;
    const struct group_vector *groups; /* ranked as far as they are shown */
    size_t shown;
    struct group matched; /* the sum of all groups */
    bool filtered;
    const struct tree_node_vector *tree; /* or NULL */
};

/** Ranks the groups, to show the first @limit. The listing points into @grouper. */
struct listing listing_rank(struct grouper *grouper, enum measure measure, size_t limit);
