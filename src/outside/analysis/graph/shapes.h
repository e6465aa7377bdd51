/* The paths of an object tree, grouped by how they read.
 *
 * A shape stands for all the paths that take the same steps through the same classes of object. A
 * step to a class that the path has already passed goes back to that shape, as a loop, so a list or
 * a tree of any size is one shape. */
#pragma once

#include "analysis/graph/inspection.h"

/** How a step reads. It is the number of a string, or one of these. */
#define STEP_OFFSET (UINT32_C(1) << 31) /* with the number of the word that holds the pointer */
#define STEP_ELEMENT (NO_INDEX - 3)     /* one of many words that look like an array */
#define STEP_FROM_CLOSURE (NO_INDEX - 2)
#define STEP_UNKNOWN (NO_INDEX - 1) /* a word at an offset that was not recorded */
#define STEP_INDIRECT NO_INDEX      /* no one pointer: several paths meet here */

struct path_shape {
    uint32_t parent; /* NO_INDEX for a start, whose `step` is what its tops hang from */
    uint32_t step, class, depth;
    bool is_mixed;    /* some of its objects come by other steps */
    uint32_t example; /* an object */
    uint32_t first_loop;

    /* The counted objects that have this shape, and the first and last positions among them. */
    struct amount amount;
    uint64_t least_bytes, most_bytes;
    uint32_t first, last;
};

/** A step from the shape `from` back to that shape or one above it. */
struct loop {
    uint32_t from, step;
    uint32_t next; /* loop to the same shape, or NO_INDEX */
};

DEFINE_VECTOR(path_shape_vector, struct path_shape)
DEFINE_VECTOR(loop_vector, struct loop)

struct shapes {
    const struct inspection *inspection;
    const struct object_tree *tree;
    struct path_shape_vector all; /* each after its parent */
    struct loop_vector loops;
    uint32_t *root_steps; /* by root */
};

/** Finds the shapes of the paths to the objects in the bit set @counted, or to all for NULL. The
 *  snapshot has its labels. The inspection and the tree must outlive the result. */
void shapes_init(struct shapes *shapes, const struct inspection *inspection,
                 const struct object_tree *tree, const uint64_t *counted);
void shapes_deinit(struct shapes *shapes);

/** The step by which the tree comes to @position. */
uint32_t shapes_step_at(const struct shapes *shapes, uint32_t position);

/** The step along one edge of @source, by its own offset even in an array. */
uint32_t step_of_edge(const struct snapshot *snapshot, uint32_t source, uint32_t edge);
