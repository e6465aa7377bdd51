/* The reports of --track-fds. */
#pragma once

#include "cli/valgrind/reports.h"

/** For `on_descriptor`. */
void valgrind_descriptors_take(void *reports, struct recording *recording,
                               const struct descriptor_news *news);
