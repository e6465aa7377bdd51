/* What a process tells of its file descriptors, with LETTER_DESCRIPTOR. Freestanding. */
#pragma once

#include "base/macros.h"

/** In the order of the answers to Valgrind's --track-fds. */
enum descriptor_tracking {
    DESCRIPTORS_UNTRACKED,
    DESCRIPTORS_OWN, /* misuse, and those that the program has opened and left open */
    DESCRIPTORS_ALL, /* also those that it has inherited */
    DESCRIPTORS_MISUSED,
};

enum descriptor_event {
    DESCRIPTOR_CLOSED_AGAIN,
    DESCRIPTOR_MISUSED, /* it was given to a system call, and is not open */
    DESCRIPTOR_CENSUS,  /* at the ending, before the next for each of them */
    DESCRIPTOR_LEFT_OPEN,
    DESCRIPTOR_EVENT_COUNT
};

/** One thread tells at a time. The letter's text is the file's name, or describes the socket. */
struct descriptor_section {
    uint32_t event;
    int32_t fd;
    uint32_t site, closed_site, opened_site; /* or 0 */
    uint32_t open_count, inherited_count;    /* of the census */
    uint8_t is_inherited, is_socket, was_closed;
};
