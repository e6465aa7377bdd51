/* Where the resident memory went, and the memory outside malloc: mappings and pools. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** A part of the summary. A process that is small in memory gets none. */
void resident_report_text(struct page *page);

/** The member "resident" of the report. */
void resident_report_json(struct json *json, const struct recording *recording);
