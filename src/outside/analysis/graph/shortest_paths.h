/* One path to each object: the best by the order of path_order.h. */
#pragma once

#include "analysis/graph/path_order.h"

/** Each is NULL or, but for the last, a set of bits. */
struct path_ends {
    const uint64_t *roots;   /* to start from; NULL for all */
    const uint64_t *sources; /* objects to start from, in place of any root */
    const uint64_t *targets; /* the search may end once it has reached these; NULL for all */
    /* By object: 0, or one more than the owner that has it if any path of its grade allows. */
    const uint32_t *reserved;
};

struct shortest_paths {
    struct object_tree
        tree;          /* by grade, and within a grade by length; a top hangs from its owner */
    uint32_t *owners;  /* by position */
    uint64_t *reached; /* a bit set of objects */
    uint32_t grade_ends[PATH_GRADE_COUNT]; /* positions */
};

/** An object is reached by extending its predecessor's own path. The result is the same on any
 *  number of cores. */
void shortest_paths_find(const struct path_order *order, struct path_ends ends,
                         struct shortest_paths *out);

/** Gives @owner what is not yet reached of the bit set @sources and of all that they lead to. The
 *  new paths have the @grade, which is later than that of any other. */
void shortest_paths_extend(struct shortest_paths *paths, const struct path_order *order,
                           const uint64_t *sources, enum path_grade grade, uint32_t owner);

void shortest_paths_deinit(struct shortest_paths *paths);

enum path_grade shortest_paths_grade(const struct shortest_paths *paths, uint32_t position);
