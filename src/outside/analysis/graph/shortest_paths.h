/* One path to each object: the most credible, and of those the shortest. */
#pragma once

#include "analysis/graph/object_tree.h"

/** How credible a path is: as much as the least credible of its steps. */
enum path_grade {
    PATH_TYPED,        /* every step is known to be a pointer */
    PATH_CONSERVATIVE, /* a word has the value of a pointer */
    PATH_INTERIOR,     /* such a word points into the middle of a block, or may be left over */
    PATH_WEAK,         /* it starts at a weak root */
    PATH_GRADE_COUNT
};

/** Each is a set of bits, or NULL. */
struct path_ends {
    const uint64_t *roots;   /* to start from; NULL for all */
    const uint64_t *sources; /* objects to start from, in place of any root */
    const uint64_t *targets; /* the search may end once it has reached these; NULL for all */
};

struct shortest_paths {
    struct object_tree tree;               /* by grade, and within a grade by length */
    uint32_t grade_ends[PATH_GRADE_COUNT]; /* positions */
};

/** An object is reached by extending its predecessor's own path. The result is the same on any
 *  number of cores. The snapshot has its pointers and labels. */
void shortest_paths_find(const struct snapshot *snapshot, struct path_ends ends,
                         struct shortest_paths *out);

enum path_grade shortest_paths_grade(const struct shortest_paths *paths, uint32_t position);
