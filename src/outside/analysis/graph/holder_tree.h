/* The answer to `dowse holders`: the tree of the owners' paths or that of the dominators, with like
 * objects under a parent as one row. */
#pragma once

#include "analysis/graph/path_text.h"

struct holder_row {
    uint32_t shape;
    uint32_t parent;                   /* NO_INDEX for a holder */
    uint32_t first_child, child_count; /* in `order` */
    struct amount own, whole;          /* without and with the rows below */
    uint64_t least_bytes, most_bytes;  /* of one object */
};

DEFINE_VECTOR(holder_row_vector, struct holder_row)

struct holder_tree {
    struct shapes shapes;
    const struct holder_vector *holders;
    struct amount *retained; /* by owner, what it alone retains; NULL in a tree of dominators */
    struct holder_row_vector rows;
    uint32_t *order;       /* rows: the holders, then each row's children; the largest first */
    uint32_t holder_count; /* rows */
    struct amount total;
};

/** The inspection has its dominators. Counts the objects in the bit set @counted; all for NULL. */
void holder_tree_init(struct holder_tree *tree, const struct inspection *inspection,
                      const uint64_t *counted);

/** The same for the tree of the owners. The snapshot has its labels. */
void holder_tree_init_owned(struct holder_tree *tree, const struct inspection *inspection,
                            const uint64_t *counted);
void holder_tree_deinit(struct holder_tree *tree);

/** Of a row that has no parent. */
static inline const struct holder *holder_of_row(const struct holder_tree *tree,
                                                 const struct holder_row *row)
{
    return &tree->holders->items[tree->shapes.all.items[row->shape].step];
}

/** The row at @place of `order`. */
static inline const struct holder_row *holder_row_at(const struct holder_tree *tree, size_t place)
{
    return &tree->rows.items[tree->order[place]];
}

static inline const struct path_shape *holder_row_shape(const struct holder_tree *tree,
                                                        const struct holder_row *row)
{
    return &tree->shapes.all.items[row->shape];
}

const char *holder_name(const struct holder_tree *tree, const struct holder *holder);

/** Whether the step to the row says more than what its objects are, which a closure's does not. */
bool holder_row_has_step(const struct holder_tree *tree, const struct holder_row *row);

/** The only child of a holder's @row, if its path names the holder, so that the two can be shown as
 *  one. Otherwise NULL. */
const struct holder_row *holder_row_joined(struct path_writer *writer,
                                           const struct holder_tree *tree,
                                           const struct holder_row *row);
