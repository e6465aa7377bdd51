/* Works out the shape of a type: its structs, arrays, unions and enums. */
#pragma once

#include "types/walk.h"

/** A value within the shape that is being built. */
struct value_place {
    struct walk *walk;
    struct type_shape *shape;
    struct type *type;
    uint64_t offset;
    uint32_t text; /* how a user would get to it: "->config.name" */
    unsigned depth;
    bool is_named; /* the text is its own, and not that of a struct around it */
    bool is_last;  /* nothing follows it in its block, so an array here may run on */
};

/** The shape of a @type whose labels start with @text. */
struct type_shape *shape_of(struct walk *walk, struct type *type, uint32_t text);

/** The start of a new, empty shape. */
struct value_place shape_start(struct walk *walk);

/** Adds the slots of the value. */
void shape_add(struct value_place place);

/** Adds one slot that covers the value. Valid until the shape next grows. */
struct slot *shape_add_slot(struct value_place place, follow_function *follow);

/** Adds such a slot with the offsets of up to four fields, whose @names end with NULL. NULL if the
 *  type lacks one. */
struct slot *shape_add_with_fields(struct value_place place, follow_function *follow,
                                   const char *const *names);

/** Adds a value that is there only while the number of @bytes at @offset within @whole lies in
 *  @values. */
void shape_add_if(struct value_place whole, uint64_t offset, unsigned bytes, struct range values,
                  struct value_place value);

/** A part of the value that needs no text of its own. It may have no type. */
struct value_place place_part(struct value_place place, struct member part);

/** The same place after ".name" or "->name". */
struct value_place place_named(struct value_place place, const char *name);

/** Whether some slot covers the byte at @offset. */
bool shape_covers(const struct type_shape *shape, uint64_t offset);

/** What the plain pointer at @offset points to; NULL if there is none. */
struct type *shape_pointee_at(const struct type_shape *shape, uint64_t offset);

/** Whether the type ends in a flexible array. */
bool shape_is_open(struct type *type);
