/* The output of `dowse report` on a snapshot, and of `dowse leaks` on one without stacks. */
#pragma once

#include "analysis/census/census.h"
#include "report/snapshot/snapshot_page.h"

/** For both, the inspection has its dominators, and the recording the snapshot's leaks. */
void snapshot_report_print(FILE *out, const struct inspection *inspection,
                           const struct report_style *style);
void snapshot_report_json(FILE *out, const struct inspection *inspection);

/** @records is a ranked census by leak and size. */
void snapshot_leaks_print(FILE *out, const struct inspection *inspection,
                          const struct census *records, size_t limit,
                          const struct report_style *style);
void snapshot_leaks_json(FILE *out, const struct inspection *inspection,
                         const struct census *records, size_t limit);
