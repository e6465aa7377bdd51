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

/** Before the call: visits the bytes whose values the kernel will use. That leaves out padding,
 *  fields that the call ignores or only writes, and what follows the NUL of a path. */
void buffers_each_used(struct engine_thread *thread, const struct system_call *call,
                       buffer_visitor *visit);

/** The same for the arguments themselves. `bytes` is then a range within the thread's `registers`,
 *  as wide as the argument's type. Those that this use of the call ignores are left out. */
void buffers_each_argument(struct engine_thread *thread, const struct system_call *call,
                           buffer_visitor *visit);

/** A bit for each argument through which the call may write something that the table does not
 *  describe: all six for an unknown call, and one for an unknown request of `ioctl` and its kin. */
unsigned buffers_unknown_arguments(const struct system_call *call);

/** After the call: visits what it did read, as far as its result tells. */
void buffers_each_read(struct engine_thread *thread, const struct system_call *call,
                       buffer_visitor *visit);

/* For services/writes.h, through which a probe learns what was written. */

/** Before the call, which will replace a length with that of what it had to give. */
void buffers_note_room(struct engine_thread *thread, const struct system_call *call);
void buffers_each_written(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit);
