/* What `dowse report` says of a series of censuses, which is also the summary of `dowse watch`. */
#pragma once

#include "analysis/census/series_bands.h"
#include "report/json.h"
#include "report/page.h"

/** A line that says which process and which census this is. */
void series_page_title(struct page *page, size_t index);

/** The member "census". */
void series_json_moment(struct json *json, const struct series *series, size_t index);

/** The heap and its largest bands over time, and the biography if there is one, as of census
 * @index.
 */
void series_report_print(FILE *out, const struct recording *recording, size_t index,
                         const struct report_style *style);
void series_report_json(struct json *json, const struct recording *recording, size_t index);
