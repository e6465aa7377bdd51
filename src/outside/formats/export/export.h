/* The writers of other tools' formats, one to a file. */
#pragma once

#include <stdio.h>

#include "analysis/graph/inspection.h"
#include "recording/recording.h"

/** The order in which Callgrind lists the events. */
extern const enum cost_event callgrind_events[EVENT_COUNT];

struct valgrind_style;

/** The costs of all threads together, by instruction and line. */
void callgrind_write(FILE *out, const struct recording *recording);

/** The same by line alone, and without the calls. */
void cachegrind_write(FILE *out, const struct recording *recording);

/** With the names of export_valgrinds_name, so that the file can be compared with Cachegrind's. */
void cachegrind_write_as_valgrind(FILE *out, const struct recording *recording);

/** What Valgrind's profilers call the function at @place, in @strings. Several may share it. */
uint32_t export_valgrinds_name(const struct recording *recording, struct stack_place place,
                               struct strings *strings);

/** For those two: writes @before and then @text, which stays on its line. NULL is "???". */
void export_write_safe(FILE *out, const char *before, const char *text);

void dhat_write(FILE *out, const struct recording *recording);

/** DHAT's name for each subject, and then NULL. */
extern const char *const dhat_modes[];

/** With a @style, every frame is worded as DHAT's are, for the programs that parse them. */
void dhat_write_subject(FILE *out, const struct recording *recording, enum usage_subject subject,
                        const struct valgrind_style *style);

/** Writes one line for all the stacks that read the same, unless they weigh nothing. @weights are
 *  by site. */
void folded_write(FILE *out, const struct recording *recording, const uint64_t *weights);

/** Under the format's one root is a node of no size for each holder, and one for what is lost.
 *  The snapshot has its labels, and FIELD_LEAK is prepared. */
void heapsnapshot_write(FILE *out, const struct inspection *inspection);

/** The recording's series, in bands by @key. Without a series, its heap over time as one band. */
void hp_export_write(FILE *out, const struct recording *recording, enum band_key key);

void massif_write(FILE *out, const struct recording *recording);

/** One sample for each site, with Go's four sample types (alloc_objects, alloc_space,
 *  inuse_objects, inuse_space), then peak_*, and lost_* after a leak check. The default type is
 *  inuse_space for a process that was still running, and peak_space otherwise. */
void pprof_write(FILE *out, const struct recording *recording);

/** Files under the current folder get paths relative to it, as code scanning services want. */
void sarif_write(FILE *out, const struct recording *recording);
