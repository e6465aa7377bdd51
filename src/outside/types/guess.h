/* Explains a block that is larger than what a plain pointer says is in it. It may be an array, or
 * a struct that embeds the pointee, as C inherits and as intrusive lists link. An explanation is
 * given only if the block's contents agree with it, and with no other. */
#pragma once

#include "types/walk.h"

struct guess {
    struct range elements; /* their offsets, if it is an array; else zeros */
    struct type *outer;    /* or NULL */
    bool runs_to_end; /* it is the pointee after a short header, and its flexible array fills it */
};

/** @object has a @type at @offset. */
struct guess guess_block(struct walk *walk, uint32_t object, struct type *type, uint64_t offset);

/** Whether the plain pointers of a @type at @offset would all be null or lead somewhere. */
bool guess_is_sound(struct walk *walk, uint32_t object, struct type *type, uint64_t offset);

/** The offsets of the elements that `new T[n]` put after a count, or zeros. */
struct range guess_counted_array(const struct walk *walk, uint32_t object, const struct type *type,
                                 uint64_t offset);

/** How many plain pointers of a value at @at are neither null nor where their pointee could be. */
unsigned guess_count_unsound(struct walk *walk, const struct edge_source *source,
                             const struct type_shape *shape, uint64_t at);

/** Whether a block of @size may have been allocated for one @type. */
bool guess_may_hold(const struct walk *walk, uint64_t size, struct type *type);

/** Whether the contents of @object agree with an array of @type. */
bool guess_may_be_array(struct walk *walk, uint32_t object, struct type *type);

/** Appends the structs that are at least as large as @inner, and may have to do with it. */
void guess_list_neighbours(struct type *inner, struct type_vector *out);
