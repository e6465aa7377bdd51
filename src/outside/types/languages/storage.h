/* The parts that the containers of C++ and Rust are made of: buffers and linked nodes. */
#pragma once

#include "types/shape.h"

/** The text "Tile[]". */
uint32_t storage_array_name(struct walk *walk, struct type *element);

/** A block of elements: a container's own (ROLE_BUFFER), or one that is lent or guessed
 *  (ROLE_ARRAY). */
struct view *storage_array_view(struct walk *walk, struct type *element, enum view_role role);

/** A new or known view of a container's storage, named as in "std::list<int> node". A new one has
 *  no shape. */
struct view *storage_view(struct walk *walk, struct type *container, enum view_role role,
                          const char *part);

/** The view of the characters of a @string. */
struct view *storage_text_view(struct walk *walk, struct type *string);

/** The view of the buffer that the container in @slot owns: of its elements, or else of text. */
struct view *storage_buffer_view(struct walk *walk, struct slot *slot);

/** Claims the block behind the pointer @field bytes into a slot, and labels each edge of the slot
 *  that leads there. @extent counts from where it points. Returns the object, or NO_INDEX. */
uint32_t storage_own(struct walk *walk, const struct slot *slot, struct spot spot, uint64_t field,
                     const struct view *view, struct range extent);

/** The same for @count elements, of the view's stride. */
uint32_t storage_own_elements(struct walk *walk, const struct slot *slot, struct spot spot,
                              uint64_t field, const struct view *view, uint64_t count);

/** Adds @count pointers to nodes, from @field on. @place is a container, or one of its nodes with
 *  the container's type. The nodes' view has their least size as its stride. */
void storage_add_links(struct value_place place, uint64_t field, unsigned count,
                       view_function *nodes);

/** Adds the element of a sequence or a set, or if there is a @value, the entry of a map. */
void storage_add_entry(struct value_place start, struct member key, struct member value);
