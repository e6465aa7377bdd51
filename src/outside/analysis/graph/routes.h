/* Single paths, step by step: the one to an object, the other ways there, and a lost cycle. */
#pragma once

#include "analysis/graph/inspection.h"

struct route_step {
    uint32_t source; /* an object; NO_INDEX at the start */
    uint32_t edge;   /* at the start, a root or NO_INDEX */
    uint32_t object;
};

DEFINE_VECTOR(route_step_vector, struct route_step)

/** The step by which @tree comes to @position. */
struct route_step route_step_at(const struct object_tree *tree, uint32_t position);

/** Appends all the steps from the top of @tree down to @position. */
void route_append(struct route_step_vector *route, const struct object_tree *tree,
                  uint32_t position);

/** How the step reads, as in shapes.h, by its own offset even in an array. */
uint32_t route_step_text(const struct snapshot *snapshot, struct route_step step);

enum path_grade route_step_grade(const struct path_order *order, struct route_step step);

/** Appends the route's text, in which a step that repeats is a loop. */
void route_write(const struct inspection *inspection, const struct route_step_vector *route,
                 struct buffer *out);

/** The shortest route from the lost @object back to itself. It stays empty if there is none. */
void route_find_cycle(const struct inspection *inspection, uint32_t object,
                      struct route_step_vector *out);

/** A path that joins an object's own from elsewhere, and then follows it. */
struct other_way {
    uint32_t from;          /* the position before the join, or NO_INDEX for a root */
    struct route_step step; /* that joins */
    uint32_t joined;        /* an index into the object's own route */
    uint32_t owner;
    enum path_grade grade;
    uint32_t count; /* of the pointers that are like this one */
};

DEFINE_VECTOR(other_way_vector, struct other_way)

/** The ways from roots to the last object of @own, which is its route among the inspection's
 * owners. The strongest come first. Takes time in proportion to the heap. */
void other_ways_find(const struct inspection *inspection, const struct route_step_vector *own,
                     struct other_way_vector *out);

/** Appends the text of the whole way. */
void other_way_write(const struct inspection *inspection, const struct route_step_vector *own,
                     const struct other_way *way, struct buffer *out);
