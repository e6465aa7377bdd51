/* Whether a process can be changed safely. Each error is a clause about "it", the process. */
#pragma once

#include "target/target.h"

/** All that can be told while it runs. */
struct error *vetting_of_running(const struct target *target);

struct filter_findings {
    bool allows_mincore; /* without which the agent cannot clear leftovers */
};

/** Whether the seccomp filters of each thread let the agent live. If the kernel does not show them,
 *  they are taken to do so only if @is_trusted. It also keeps the stop itself from killing the
 *  process, so it must follow every stop, and come before anything else. */
struct error *vetting_of_filters(const struct target *stopped, bool is_trusted,
                                 struct filter_findings *out);

/** Stops the process, if it can, with no thread at an address of the set @code. */
struct error *vetting_stop_outside(pid_t pid, const struct range_vector *code, struct target **out);

/** Whether a thread is at such an address, would return to one from a signal handler, or is still
 *  on the errand of a dowse that was killed. */
bool vetting_finds_thread_in(const struct target *stopped, const struct range_vector *code);
