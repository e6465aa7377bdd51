/* Frames, as the files of Valgrind's profilers spell them. */
#pragma once

#include "analysis/sites/frames.h"
#include "base/buffer.h"

/** Appends `0x1149: grow (table.c:12)`, or `0x1149: ??? (in /lib/libz.so.1)`. The address is that
 *  of the module's file. */
void valgrind_append_frame(struct buffer *out, const struct recording *recording,
                           struct stack_place place);
