/* Explains a block that is larger than what a plain pointer says is in it. It may be an array, or
 * a struct that embeds the pointee, as C inherits and as intrusive lists link. An explanation is
 * given only if the block's contents agree with it, and with no other. */
#pragma once

#include "types/walk.h"

struct guess {
    struct range elements; /* their offsets, if it is an array; else zeros */
    struct type *outer;    /* or NULL */
};

/** @object has a @type at @offset. */
struct guess guess_block(struct walk *walk, uint32_t object, struct type *type, uint64_t offset);

/** Whether the plain pointers of a @type at @offset would all be null or lead somewhere. */
bool guess_is_sound(struct walk *walk, uint32_t object, struct type *type, uint64_t offset);

/** The offsets of the elements that `new T[n]` put after a count, or zeros. */
struct range guess_counted_array(const struct walk *walk, uint32_t object, const struct type *type,
                                 uint64_t offset);
