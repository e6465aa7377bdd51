/* What a process says of its file descriptors, with its stacks named. */
#pragma once

#include "capture/run/watched.h"

struct descriptor_news {
    struct descriptor_section raw;
    const char *name;                           /* of the file or the socket, or empty */
    uint32_t thread;                            /* its number, or 0 */
    uint32_t stack, closed_stack, opened_stack; /* or an end */
};

/** For LETTER_DESCRIPTOR, whose text is @name. The result has the process's description, and the
 *  stacks of @out. */
struct recording *descriptors_record(struct watched *watched, const char *name,
                                     struct descriptor_news *out);
