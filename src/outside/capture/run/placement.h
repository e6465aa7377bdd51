/* Where a process runs: its host, and its rank in an MPI job. */
#pragma once

#include <sys/types.h>

#include "recording/recording.h"

/** The rank that the launcher put in the process's environment, released with free(); or NULL. */
char *placement_read_rank(pid_t pid);

/** @rank may be NULL. */
void placement_describe(struct recording *recording, const char *rank);
