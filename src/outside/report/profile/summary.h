/* What matters most in a recording: the text of `dowse report`, and of the end of `dowse run`. */
#pragma once

#include <stdio.h>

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
