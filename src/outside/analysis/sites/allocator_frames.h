/* The frames of an allocator that is linked into the program, which never own a block. */
#pragma once

#include "analysis/sites/frames.h"

/** Whether @place is in Rust's global allocator, or in a function that it has called; or in one of
 *  the C library's that allocate for their callers, where a static program has no other sign of it.
 */
bool allocator_frames_include(const struct recording *recording, struct stack_place place);

/** The first place from @place on that is none of those; or @place, if all are. */
struct stack_place allocator_frames_skip(const struct recording *recording,
                                         struct stack_place place);
