/* The types of Rust's standard library, seen as their users see them. */
#pragma once

#include "types/shape.h"

/** Adds the slots of a pointer or a standard type. False if it is to be read as any other. */
bool rust_add(struct value_place place);

/** The same for references, raw pointers, Box, Rc, Arc and Weak alone. */
bool rust_add_pointer(struct value_place place);

/** Whether the type is of the standard library, or of a crate that does the same kind of work. */
bool rust_is_library(struct type *type);

/** The name of a field or variant in a path. NULL for those of the standard library, which a user
 *  never writes: `Mutex<Option<Box<T>>>` adds nothing. */
const char *rust_member_name(struct type *owner, const char *name);
