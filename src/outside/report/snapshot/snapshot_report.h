/* The output of `dowse report` on a snapshot, and of `dowse leaks` on one without stacks. */
#pragma once

#include "analysis/census/census.h"
#include "report/snapshot/snapshot_page.h"

/** For both, the inspection has its dominators, and the recording the snapshot's leaks. */
void snapshot_report_print(struct page *page, const struct inspection *inspection);
void snapshot_report_json(struct json *json, const struct inspection *inspection);

/** @records is a ranked census by leak and size. */
void snapshot_leaks_print(struct page *page, const struct census *records, size_t limit);
void snapshot_leaks_json(struct json *json, const struct recording *recording,
                         const struct census *records, size_t limit);
