/* The way from a type to one of its bytes, as a programmer would write it. */
#pragma once

#include "types/origins/origins.h"
#include "types/type.h"

struct typed_byte {
    struct type *type;
    uint64_t offset;
    bool runs_on; /* the object has more room than its type, for an array at its end */
};

static inline bool type_is_aggregate(const struct type *type)
{
    return type && (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION);
}

/** Moves @byte inwards, through arrays and the standard library's wrappers, to the first of the
 *  program's own types. False if there is none. */
bool fields_find_own_type(struct typed_byte *byte);

/** Sets the `path`, `offset` and `is_padding` of @out. */
void fields_describe(struct typed_byte byte, struct named_byte *out);

/** The type of the pointer that starts at @offset in @type, or NULL. With @is_indexed, that must be
 *  in an array, since any multiple of an element's size may have been added. */
struct type *fields_find_pointer(struct type *type, uint64_t offset, bool is_indexed);
