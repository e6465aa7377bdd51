/* How the report of a process ends, and the status that the process exits with. */
#pragma once

#include "cli/valgrind/reports.h"

/** For `on_result`. */
void valgrind_closing_take(void *reports, const struct run_result *result);

/** What the first process is to exit with in place of its @own status, or else that. */
int valgrind_closing_status(const struct valgrind_reports *reports, int own);
