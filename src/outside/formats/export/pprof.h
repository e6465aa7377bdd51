/* The heap profile as pprof reads it: gzipped, with every name resolved. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

/** One sample for each site, with Go's four sample types (alloc_objects, alloc_space,
 *  inuse_objects, inuse_space), then peak_*, and lost_* after a leak check. The default type is
 *  inuse_space for a process that was still running, and peak_space otherwise. */
void pprof_write(FILE *out, const struct recording *recording);
