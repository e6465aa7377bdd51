/* The chunks that hold a recording's snapshots. */
#pragma once

#include "recording/container.h"
#include "recording/recording.h"

struct error *snapshot_file_write(struct container_writer *writer,
                                  const struct recording *recording);

/** Lists the snapshots of the recording's file, and reads none of their arrays. */
struct error *snapshot_file_list(struct recording *recording);
