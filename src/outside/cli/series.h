/* What `census` and `diff` do with a recording that is a series of censuses. */
#pragma once

#include "cli/reading.h"
#include "report/snapshot/series_report.h"

/** Counts the chosen census of the series into @census, through the filter. A key or a field that
 *  its bands lack is a usage error. */
void series_count(const struct reading *reading, struct census *census);
