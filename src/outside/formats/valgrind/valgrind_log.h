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

void valgrind_log_greeting(const struct valgrind_log *log);
void valgrind_log_error(const struct valgrind_log *log, const struct memory_error *error);

/** The doubts and the warnings alone, with which each closing text starts. -q does not hide them.
 */
void valgrind_log_warnings(const struct valgrind_log *log);

/** Memcheck's closing text: warnings, the heap, the leaks and the count of errors. */
void valgrind_log_summary(const struct valgrind_log *log);

/** The closing text of Callgrind, DHAT or Massif, by what the recording has. */
void valgrind_log_profile(const struct valgrind_log *log);
