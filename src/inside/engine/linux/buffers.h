/* The memory that a system call reads and writes. A call that is not in the table has none. */
#pragma once

#include "engine/probe.h"

struct system_call_buffer {
    const char *call, *parameter; /* as in the manual: "write" and "buf" */
    struct range bytes;           /* never empty */
    bool is_written;              /* by the kernel */
};

typedef void buffer_visitor(struct engine_thread *thread, const struct system_call_buffer *buffer);

/** Before the call: visits all that the kernel may read, and all that it may write. */
void buffers_each_offered(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit);

/** After the call: visits what it did read, as far as its result tells. */
void buffers_each_read(struct engine_thread *thread, const struct system_call *call,
                       buffer_visitor *visit);

/* For services/writes.h, through which a probe learns what was written. */

/** Before the call, which will replace a length with that of what it had to give. */
void buffers_note_room(struct engine_thread *thread, const struct system_call *call);
void buffers_each_written(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit);
