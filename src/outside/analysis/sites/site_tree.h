/* Sites as a tree: the frames that allocate at the top, and under each frame its callers. */
#pragma once

#include "analysis/sites/groups.h"

struct tree_options {
    struct grouping grouping; /* its depth is that of the tree */
    enum measure measure;
    size_t most_roots, most_callers; /* the largest are kept */
    uint64_t least;                  /* smaller nodes are left out */
};

struct tree_node {
    struct group group;
    uint32_t depth; /* 0 at the top */
    /* Over 0, this node comes after its siblings and sums up so many that were left out. */
    uint32_t left_out;
};

DEFINE_VECTOR(tree_node_vector, struct tree_node)

/** Appends the tree of @sites (indexes) to @out, each node before its callers. Runtime frames are
 *  passed over. Only the nodes that are kept are looked into. */
void site_tree_build(struct roles *roles, const struct u32_vector *sites,
                     const struct tree_options *options, struct tree_node_vector *out);

/** What `top` and `leaks` have chosen to show. */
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
