/* The table behind engine/linux/buffers.h. */
#pragma once

#include "base/macros.h"

enum buffer_extent {
    EXTENT_NONE,
    EXTENT_FIXED,    /* `bytes` */
    EXTENT_TEXT,     /* up to a NUL */
    EXTENT_TEXTS,    /* a list of texts, up to a NULL */
    EXTENT_COUNTED,  /* argument `counter` times `bytes` */
    EXTENT_RETURNED, /* the same at most, and afterwards the result times `bytes` */
    EXTENT_POINTED,  /* argument `counter` points to the length */
    EXTENT_BITS,     /* an fd_set of argument 0 bits */
    EXTENT_POLLS,    /* argument `counter` pollfds, of which only `revents` is written */
    EXTENT_VECTORS,  /* argument `counter` iovecs, and afterwards the result's bytes of them */
    EXTENT_MESSAGE,  /* a msghdr */
    EXTENT_IOCTL,    /* what the request in argument 1 says */
};

enum {
    KERNEL_READS = 1,
    KERNEL_WRITES = 2,
    WRITES_IF_INTERRUPTED = 4, /* as well */
    WRITES_UNLESS_ZERO = 8,    /* is the result */
};

struct buffer_rule {
    const char *parameter;
    uint8_t argument, extent, use, counter;
    uint16_t bytes;
};

struct call_rules {
    const char *name;
    struct buffer_rule rules[4];
};

/** NULL for a call that is not in the table. */
const struct call_rules *buffer_table_find(long number);
