/* The sum of many processes' recordings, taken one at a time. Memory follows the number of distinct
 * sites, with about 200 bytes more for each process. */
#pragma once

#include "recording/recording.h"

struct merge;

struct merge *merge_create(void);
void merge_destroy(struct merge *merge);

/** Gives @process the sum's numbers for strings, threads and code. After that it is good only for
 *  recording_write_share, outlier_locate and recording_destroy. */
void merge_renumber(struct merge *merge, struct recording *process);

/** Renumbers @process and adds it as the next share. @file is what the report calls it. */
struct error *merge_add(struct merge *merge, struct recording *process, const char *file);

/** Writes the warnings and lists the outliers, not yet located. The merge keeps the result. */
struct recording *merge_finish(struct merge *merge);

/** The share of @sum with the rank @which; failing that the file, and then the process ID. */
struct error *merge_find_share(const struct recording *sum, const char *which, uint32_t *out);
