/* Where the resident memory went, and the memory outside malloc: mappings and pools. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** False for a process that is small in memory, or of which nothing is known. */
bool resident_is_worth_showing(const struct resident *resident);

/** A part of the summary. */
void resident_report_text(struct page *page);

/** The split at the moment of @snapshot, which is worth showing. */
void resident_report_snapshot(struct page *page, const struct snapshot *snapshot);

/** A line on how it differs between two snapshots, if both are known and it does by much. */
void resident_report_change(struct page *page, const struct resident *old,
                            const struct resident *new);

/** The member "resident" of the report. */
void resident_report_json(struct json *json, const struct recording *recording);

/** The same member with only the sum and the parts. */
void resident_report_json_parts(struct json *json, const struct resident *resident);
