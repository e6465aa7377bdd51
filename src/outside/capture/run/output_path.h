/* Where the recording of each process goes. */
#pragma once

#include "recording/recording.h"

struct output_name {
    const char *pattern; /* with %p, %q{VARIABLE} and %%; NULL for PROGRAM.PID.dowse */
    const char *program;
    uint32_t pid;
    bool is_first;      /* the others get ".PID" at the end, unless the pattern has %p */
    uint32_t *sequence; /* if it is set, each %n adds one to it and stands for the sum */
};

/** The caller frees *@out. It is NULL for a later process if the pattern names a device or a pipe,
 *  which takes only the first recording. */
struct error *output_path_expand(const struct output_name *name, char **out);

/** The same for the process of @recording. */
struct error *output_path_of(const char *pattern, bool is_first, const struct recording *recording,
                             char **out);

/** Saves @recording at that path, if it has one. *@out stays NULL unless it was saved. */
struct error *output_path_save(const char *pattern, bool is_first,
                               const struct recording *recording, char **out);
