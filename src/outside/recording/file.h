/* The .dowse file. docs/recording-format.md gives every field. */
#pragma once

#include "recording/recording.h"
#include "recording/table.h"

/** Every vector of a recording but its snapshots, in the order of the file. */
extern const struct table recording_tables[];

enum {
    TABLE_IS_COMMON = 4 /* among the flags: in a merged file, the shares use the sum's */
};

/** Writes the file atomically, readable by its owner alone. On failure, a file that was at @path
 *  is unchanged. */
struct error *recording_save(const struct recording *recording, const char *path);

/** The same in another tool's format. */
struct error *recording_export(const struct recording *recording, const char *path,
                               void (*write)(FILE *out, const struct recording *recording));

/** Reads and checks a file, but only lists its snapshots. The error names @path and says whether
 *  the file is no recording, cut short, damaged or too new. @path must outlive the result. */
struct error *recording_load(const char *path, struct recording **out);

/** As recording_load, but gives one process of a merged file. */
struct error *recording_load_share(const char *path, size_t index, struct recording **out);

/** A merged file is each process's share, and then the sum, which also commits it. A share numbers
 *  its strings, threads and code as the sum does, and those of its own are not written. */
struct error *recording_write_share(struct container_writer *writer, size_t index,
                                    const struct recording *share);
struct error *recording_write(struct container_writer *writer, const struct recording *recording);

/** Reads and checks those @parts of a snapshot that are not yet in memory, on all cores. Does
 *  nothing to a recording that came from no file. One that did is saved again only after all its
 *  snapshots were read whole. */
struct error *recording_read_snapshot(struct recording *recording, size_t index, unsigned parts);

/** The short vectors of a snapshot. Their flags are the part that they belong to. */
extern const struct table snapshot_tables[];

struct error *snapshot_file_write(struct container_writer *writer,
                                  const struct recording *recording);

/** Lists the snapshots of the recording's file, and reads none of their arrays. */
struct error *snapshot_file_list(struct recording *recording);

/** NULL if every reference in @recording is in range. Otherwise the kind of record that breaks
 *  the rules, such as "a site". */
const char *recording_find_invalid(const struct recording *recording);

/** The same for the tables of a snapshot. Its long arrays are checked as they are read. */
const char *snapshot_find_invalid(const struct recording *recording,
                                  const struct snapshot *snapshot);
