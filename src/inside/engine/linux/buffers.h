/* The memory that a system call reads and writes. The table behind this is in engine/buffers.
 *
 * A range is what the program has named, so it need not be mapped. The requests that io_uring_enter
 * and io_submit hand over count as buffers of those calls. */
#pragma once

#include "engine/probe.h"

/** Both names last as long as the process. The call's has at most 23 bytes, and the other 47. */
struct system_call_buffer {
    const char *call, *parameter; /* as in the manual: "write" and "buf" */
    struct range bytes;           /* never empty */
    bool is_written;              /* by the kernel */
};

typedef void buffer_visitor(struct engine_thread *thread, const struct system_call_buffer *buffer);

/** Before the call: visits all that the kernel may read, and all that it may write, under the name
 *  of the argument that leads to it. What it may do both to counts as written. A range starts at 0
 *  only if the call does not allow NULL. */
void buffers_each_offered(struct engine_thread *thread, const struct system_call *call,
                          buffer_visitor *visit);

/** Before the call: visits the bytes whose values the kernel will use. That leaves out padding,
 *  fields that the call ignores or only writes, and what follows the NUL of a path. A field has a
 *  name of its own, such as "msg.msg_iov[0]". */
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

/** After a call that moved less than it was offered: visits the next page's worth of the rest. A
 *  byte there that is not mapped stops a call without making it fail. */
void buffers_each_unreached(struct engine_thread *thread, const struct system_call *call,
                            buffer_visitor *visit);

/** After a call that waited for io_uring: visits the buffers of the earlier requests that have
 *  moved data and ended meanwhile. The program had to keep them until now. */
void buffers_each_completed(struct engine_thread *thread, const struct system_call *call,
                            buffer_visitor *visit);

/* For services/writes.h, through which a probe learns what was written. */

/** Before the call: notes what it will overwrite, and visits what it will have written at some time
 *  that no call marks. */
void buffers_begin_call(struct engine_thread *thread, const struct system_call *call,
                        buffer_visitor *visit);

/** After the call: visits what it wrote, and follows what it did to io_uring's rings. */
void buffers_end_call(struct engine_thread *thread, const struct system_call *call,
                      buffer_visitor *visit);
