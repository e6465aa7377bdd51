/* Whose code a frame is, as its names and paths suggest and as the user says. */
#pragma once

#include "analysis/sites/frames.h"

/** The guess, which takes no account of --mine. */
enum frame_role provenance_guess(const struct recording *recording, const struct frame *frame);

/** Whether @pattern, a value of --mine, names the frame's module, crate, package or source. */
bool provenance_matches(const struct recording *recording, const struct frame *frame,
                        const char *pattern);

/** Whether @name, a value of --alloc-fn, names the function. */
bool provenance_is_named(const struct recording *recording, const struct function *function,
                         const char *name);

/** Whether it is called as allocators are, which counts only where its code has not told. */
bool provenance_sounds_like_wrapper(const char *name);

/** Whether all that a function of this name calls is an allocator that the program has supplied. */
bool provenance_calls_allocator(const char *name);

/** Has the recording read with these values of --alloc-fn and --mine. It gains a warning for each
 *  that matches nothing. */
void provenance_choose(struct recording *recording, const struct text_vector *allocators,
                       const struct text_vector *mine);
