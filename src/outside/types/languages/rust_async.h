/* The futures that rustc makes of async functions and blocks. Each is an enum, with a variant for
 * every await point that holds the variables that are alive there. */
#pragma once

#include "types/walk.h"

bool rust_async_is_future(struct type *type);

/** Whether @member of a variant is an argument that the function has since moved into a variable.
 */
bool rust_async_is_spent(struct type *variant, const struct member *member);

/** Appends the async function that a future of this @type runs, or else the type. */
void rust_async_append_function(struct walk *walk, struct type *type, struct buffer *out);

/** Appends where the future at @address waits, through the user's functions that it has called:
 *  "app::serve at main.rs:12 > app::read at io.rs:40". */
void rust_async_append_state(struct walk *walk, struct type *type, uint64_t address,
                             struct buffer *out);
