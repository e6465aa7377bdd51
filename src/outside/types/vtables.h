/* The true type of a value, from the vtable that goes with it. */
#pragma once

#include "types/walk.h"

struct dynamic_type {
    struct type *type;   /* NULL if there is no debug information for it */
    uint32_t name;       /* a text; NO_STRING if nothing names it */
    uint64_t top_offset; /* how far into the whole object this vtable's pointer is */
};

/** The C++ class whose objects hold @pointer. NULL if that cannot be a vtable. */
const struct dynamic_type *vtables_class(struct walk *walk, uint64_t pointer);

/** The type behind a Rust trait object, or NULL. */
struct type *vtables_implementor(struct walk *walk, uint64_t pointer);

/** The class of which the function at @address is a member, or NULL. */
struct type *vtables_function_class(struct walk *walk, uint64_t address);
