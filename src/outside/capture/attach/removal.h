/* Takes agents out of a process: dowse's own once it is turned off, one whose dowse was killed, and
 * one that the child of a fork has inherited. */
#pragma once

#include "target/errand.h"

/** An error, as in vetting.h, if the process has an agent that is recording. */
struct error *removal_refuse_if_tracked(const struct target *target);

/** Puts the program's code back for every other agent, and unmaps each that no thread is in. It
 *  stops the process only if there is one. *@is_left says whether any stays mapped. @is_trusted is
 *  as for vetting_of_filters. */
struct error *removal_run(pid_t pid, bool is_trusted, bool *is_left);

/** Unmaps the agent at @place, which no thread is in and no hook leads to. */
void removal_unmap(struct errand *errand, uint64_t place);
