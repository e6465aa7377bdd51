/* What a pointer says about the block that it leads to.
 *
 * An owner, or a pointer to a value that fills its block, settles that at once. The others wait
 * until nothing better can come: one into the middle of a block, one to a block that may be an
 * array or a larger struct, and a weak one. */
#pragma once

#include "types/shape.h"

enum pointer_hold {
    HOLD_PLAIN,
    HOLD_OWNER,
    HOLD_WEAK,
    HOLD_LENT, /* a plain pointer that yields to any other, as a weak one does */
};

struct pointer {
    struct type *type; /* of what it points to */
    uint64_t offset;   /* of that within its block */
    uint32_t *edge, *label;
    uint32_t text;
    uint32_t source, source_view; /* the pointer is void if its own block gets another view */
    enum pointer_hold hold : 8;
    bool has_arrow; /* members follow "->", not "." */
    bool is_local;
};

struct pointers *pointers_create(void);
void pointers_destroy(struct pointers *pointers);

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

/** Follows the pointers that have waited, and all that they lead to. */
void pointers_settle(struct walk *walk);

/** The view of one @type at @offset. */
struct view *pointers_value_view(struct walk *walk, struct type *type, uint64_t offset,
                                 enum rank rank, bool has_arrow);
