/* Which of two paths to an object is the better one. Owners and `dowse why` both follow this order.
 *
 * The stronger path comes first. Then that from a global or a thread-local comes before one from a
 * frame, and that from an outer frame before one from an inner. Then the shorter comes first, and
 * last the root's name decides. No address has a say, so the order lasts from one snapshot to the
 * next. */
#pragma once

#include "analysis/graph/object_tree.h"
#include "base/bits.h"

/** How strong a step is. A path is as strong as the weakest of its steps. */
enum path_grade {
    PATH_TYPED,        /* a pointer with a type, or one of a closure */
    PATH_CONSERVATIVE, /* a `void *`, or a word whose type is unknown */
    PATH_UNSURE,       /* a typed pointer into a block that it is not known to own, or a word of a
                        * frame or register that no variable explains */
    PATH_INTERIOR,     /* any other word that points into a block, or one that may be left over */
    PATH_WEAK,         /* a weak root */
    PATH_IGNORED,      /* the path starts behind a pointer that the user said to ignore */
    PATH_LOST,         /* it starts at a lost object */
    PATH_GRADE_COUNT
};

/** Roots with one name are one owner. Owners are numbered in the order that breaks a tie. */
struct path_order {
    const struct snapshot *snapshot;
    struct u32_vector names; /* by owner: a string */
    uint32_t *root_owners;
    uint32_t *root_depths; /* the length that a path has at its root: large in a frame */
    uint64_t *void_labels; /* a bit set of strings: the labels among the `void_pointers` */
    struct map void_pointers;
};

/** The snapshot has its pointers and labels, and must outlive the result. */
void path_order_init(struct path_order *order, const struct snapshot *snapshot,
                     const struct strings *strings);
void path_order_deinit(struct path_order *order);

/** Whether the pointer with that @label is declared as a `void *`. For a root, @source is NO_INDEX
 *  and the label is its text. */
static inline bool path_order_is_void(const struct path_order *order, uint32_t source,
                                      uint32_t label)
{
    if (likely(!bits_has(order->void_labels, label)))
        return false;
    const struct object_type *type =
        source == NO_INDEX ? NULL : snapshot_type(order->snapshot, source);
    return map_find(&order->void_pointers, type ? type->name : NO_STRING, label) != NO_INDEX;
}

/** @edge is one of the object @source. */
static inline enum path_grade path_order_edge_grade(const struct path_order *order, uint32_t source,
                                                    uint32_t edge)
{
    const struct snapshot *snapshot = order->snapshot;
    uint32_t label = snapshot_label(snapshot, edge);
    bool is_typed = label && !path_order_is_void(order, source, label);
    if (unlikely(snapshot->graph.edges.items[edge] & EDGE_DOUBTFUL))
        return is_typed ? PATH_UNSURE : PATH_INTERIOR;
    return is_typed || snapshot_is_closure(snapshot, source) ? PATH_TYPED : PATH_CONSERVATIVE;
}

enum path_grade path_order_root_grade(const struct path_order *order, uint32_t root);
