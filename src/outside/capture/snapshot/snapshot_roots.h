/* Names roots without types: by symbol, by the frame or register of a thread, or by mapping. */
#pragma once

#include "capture/snapshot/snapshot.h"

/** Gives @snapshot a name for each root of its graph. */
void snapshot_roots_name(const struct snapshot_job *job, struct snapshot *snapshot);
