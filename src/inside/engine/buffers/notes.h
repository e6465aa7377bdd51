/* What a thread's record keeps for engine/buffers. A zeroed one is ready for use. */
#pragma once

#include <stdint.h>

enum {
    KERNEL_VECTORS_MAX = 1024, /* the most iovecs, or messages, that one call takes */
    REGISTERED_RINGS_MAX = 16,
};

struct buffer_notes {
    /* From before the current call, which replaces each length with that of what it had to give. */
    uint32_t room_bytes;
    uint8_t name_room_bytes[KERNEL_VECTORS_MAX]; /* for the sender of each message */

    /* The places in its ring of the requests that the current io_uring_enter submits. */
    uint32_t first_request, request_count;
    /* For each number that the thread has registered a ring under, that ring's serial number. */
    uint32_t registered_rings[REGISTERED_RINGS_MAX];
};
