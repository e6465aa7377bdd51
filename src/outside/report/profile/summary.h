/* What matters most in a recording: the text of `dowse report`, and of the end of `dowse run`. */
#pragma once

#include <stdio.h>

#include "report/json.h"
#include "report/page.h"

/** The command line and the process ID. */
void summary_append_command(struct page *page);

void summary_print(FILE *out, const struct recording *recording, const struct report_style *style);

/** One line for a descendant of the program: its command, peak and leaks, and its file. Its
 *  warnings follow. */
void summary_print_line(FILE *out, const struct recording *recording,
                        const struct report_style *style);

/** The recording's warnings alone, which `run -q` still shows. */
void summary_print_warnings(FILE *out, const struct recording *recording,
                            const struct report_style *style);

/** How the process ended and when, to follow its command and end the line. */
void summary_append_ending(struct page *page);

/** "4 processes of app, merged", and the end of the line. */
void shares_print_heading(struct page *page);

/** A table of the processes, or of their spread if they are many; then those that stand out. */
void shares_print(struct page *page);

/** Offers the command that shows the first outlier. There must be one. */
void shares_print_next(struct page *page);

/** The members "processes" and "outliers". */
void shares_write_json(struct json *json, const struct recording *recording);
