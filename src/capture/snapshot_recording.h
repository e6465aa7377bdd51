/* The recording that `dowse snapshot` makes: one snapshot and, of a tracked process, its profile so
 * far. */
#pragma once

#include "capture/snapshot.h"

/** Sets what /proc says of a live process. One that is gone keeps only its number. */
void snapshot_recording_describe(struct recording *recording, pid_t pid);

struct error *snapshot_recording_create(const struct snapshot_source *source,
                                        const struct snapshot_options *options,
                                        struct recording **out);
