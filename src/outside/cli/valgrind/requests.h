/* What client requests have dowse-valgrind write or change while the program runs. Each function is
 * the callback of `struct run_options` that has the like name. */
#pragma once

#include "cli/valgrind/reports.h"

void valgrind_requests_message(void *reports, const struct client_message *message);
uint64_t valgrind_requests_leaks(void *reports, const struct leak_inquiry *inquiry);
bool valgrind_requests_option(void *reports, struct option_change *change);
