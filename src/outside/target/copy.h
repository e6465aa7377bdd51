/* A copy of a stopped process as a target, so that the process may go on while dowse works. */
#pragma once

#include "target/target.h"

/** Memory for the copy of process @pid, with its pages in place: getting them takes as long as the
 *  copy does, and the process need not wait for that. None if the machine, or dowse's control
 *  group, cannot spare so much. It has room for the private memory and @shared_bytes, less
 *  @unwanted_bytes. The caller unmaps it. */
struct bytes target_copy_make_room(pid_t pid, uint64_t shared_bytes, uint64_t unwanted_bytes);

/** Copies all that the program has written into @room, which it takes over, on all cores. The rest
 *  of each module comes from its file. The copy stays valid after the process has ended. The set
 *  @unwanted reads as zeros in it. */
struct error *target_copy(struct target *stopped, const struct range_vector *unwanted,
                          struct bytes *room, struct target **out);
