/* The recording that `dowse snapshot` makes: one snapshot and, of a tracked process, its profile so
 * far. */
#pragma once

#include "capture/snapshot/snapshot.h"

struct error *snapshot_recording_create(const struct snapshot_source *source,
                                        const struct snapshot_options *options,
                                        struct module_cache *cache, struct recording **out);

/** Where a recording of a running process goes; the caller frees it. @pattern is as for
 *  output_path_expand. Without one, no file is replaced, and the name is left free that `dowse run`
 *  will want. */
struct error *snapshot_recording_path(const struct recording *recording, const char *pattern,
                                      char **out);

/** Fails now if that is sure to be a place where no file can be written. */
struct error *snapshot_recording_check_path(const char *pattern);
