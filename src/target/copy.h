/* A copy of a stopped process as a target, so that the process may go on while dowse works. */
#pragma once

#include "target/target.h"

/** Memory for the copy of process @pid, with its pages in place: getting them takes as long as the
 *  copy does, and the process need not wait for that. None if the machine, or dowse's control
 *  group, cannot spare so much. The caller unmaps it. */
struct bytes target_copy_make_room(pid_t pid);

/** Copies all that the program has written into @room, which it takes over, on all cores. The rest
 *  of each module comes from its file. The copy stays valid after the process has ended. */
struct error *target_copy(struct target *stopped, struct bytes *room, struct target **out);
