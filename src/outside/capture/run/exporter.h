/* The pprof files that `dowse run --export-every` writes while the program runs. */
#pragma once

#include "capture/run/watched.h"

/** Writes the profile so far to RECORDING.NUMBER.pprof, where RECORDING is the path that @pattern
 *  gives the process, less its ".dowse". */
struct error *exporter_write(struct watched *watched, const char *pattern, bool is_first,
                             uint32_t number);
