/* The chunks that hold a recording's snapshots. */
#pragma once

#include "recording/file.h"

/** The short vectors of a snapshot. Their flags are the part that they belong to. */
extern const struct table snapshot_tables[];

struct error *snapshot_file_write(struct container_writer *writer,
                                  const struct recording *recording);

/** Lists the snapshots of the recording's file, and reads none of their arrays. */
struct error *snapshot_file_list(struct recording *recording);
