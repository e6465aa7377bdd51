/* What a pointer says about the block that it leads to.
 *
 * An owner, or a pointer to a value that fills its block, settles that at once. The others wait
 * until nothing better can come: one into the middle of a block, one to a block that may be an
 * array or a larger struct, and a weak one. */
#pragma once

#include "types/shape.h"

/** A plain pointer at @edge, labelled as the slot is. */
struct pointer pointer_at(const struct walk *walk, const struct slot *slot,
                          const struct edge_source *source, uint32_t edge);

void pointers_follow(struct walk *walk, struct pointer pointer);

/** Adds the slot of a pointer, plain or smart. */
struct slot *pointers_add(struct value_place place, follow_function *follow);
follow_function pointers_follow_plain;

/** Whether the plain pointer of @slot could be what makes @edge. */
bool pointers_may_be(struct walk *walk, const struct slot *slot, const struct edge_source *source,
                     uint32_t edge);

/** Whether the block that a waiting pointer is in still has the view that made it one. */
bool pointers_still_stands(const struct walk *walk, const struct pointer *pointer);

/** Follows the pointers that have waited, and all that they lead to. */
void pointers_settle(struct walk *walk);

/** The view of one @type at @offset. */
struct view *pointers_value_view(struct walk *walk, struct type *type, uint64_t offset,
                                 enum rank rank, bool has_arrow);
