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

/** The same for what the program asks to print, with "**PID** ", and for remarks, with "--PID-- ":
 *  @mark is that character. */
void valgrind_log_marked(const struct valgrind_log *log, char mark, const char *text);

/** What such a line starts with. */
struct valgrind_prefix {
    char text[64];
};

struct valgrind_prefix valgrind_log_prefix_of(const struct valgrind_log *log, char mark);

/** Starts such a line, and leaves it open. */
void valgrind_log_prefix(const struct valgrind_log *log, char mark);

/** A log that is a file names the parent too. */
void valgrind_log_greeting(const struct valgrind_log *log, bool names_parent);

void valgrind_log_stack(const struct valgrind_log *log, const struct valgrind_part *part);
void valgrind_log_finding(const struct valgrind_log *log, struct valgrind_finding *finding);

/** The doubts and the warnings alone, with which each closing text starts. -q does not hide them.
 */
void valgrind_log_warnings(const struct valgrind_log *log);

/** The figures of the heap summary. */
struct totals valgrind_totals_with_pools(const struct recording *recording);

/** The parts of Memcheck's closing text, before and after the loss records. Unless
 *  @earlier is NULL, each figure of the leaks is followed by its change since then. */
void valgrind_log_heap_summary(const struct valgrind_log *log);
void valgrind_log_leak_summary(const struct valgrind_log *log, const struct totals *earlier);

/** Both have the errors as bytes, and their contexts as blocks. */
void valgrind_log_error_summary(const struct valgrind_log *log, struct amount errors,
                                struct amount suppressed);

/** Begins a closing text with the warnings and any fatal signal. Returns whether its figures are
 * wanted: not with -q, nor if @log has no `out`. */
bool valgrind_log_begin_closing(const struct valgrind_log *log);
