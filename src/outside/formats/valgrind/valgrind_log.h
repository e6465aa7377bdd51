/* The text that Valgrind prints, in the phrases that CTest and scripts look for. */
#pragma once

#include <stdio.h>

#include "formats/valgrind/valgrind_findings.h"

struct valgrind_log {
    FILE *out;
    const struct recording *recording;
    const struct valgrind_style *style;
    struct valgrind_doubts doubts; /* needed only by the closing texts */
};

/** Each writes one line that starts with "==PID== ". The text must be safe for a terminal. */
void valgrind_log_line(const struct valgrind_log *log, const char *format, ...) PRINTF_LIKE(2, 3);
void valgrind_log_blank(const struct valgrind_log *log);
void valgrind_log_amount(const struct valgrind_log *log, const char *label, struct amount amount);

void valgrind_log_greeting(const struct valgrind_log *log);
void valgrind_log_error(const struct valgrind_log *log, const struct memory_error *error);

/** The doubts and the warnings alone, with which each closing text starts. -q does not hide them.
 */
void valgrind_log_warnings(const struct valgrind_log *log);

/** Memcheck's closing text: warnings, the heap, the leaks and the count of errors. */
void valgrind_log_summary(const struct valgrind_log *log);

/** Begins another tool's closing text with the warnings. Returns whether its figures are wanted:
 *  not with -q, nor if @log has no `out`. */
bool valgrind_log_begin_closing(const struct valgrind_log *log);
