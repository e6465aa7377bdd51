/* The output of `dowse census` and `dowse diff`. */
#pragma once

#include "analysis/census/difference.h"
#include "report/snapshot/snapshot_page.h"

/** The first @limit rows of a ranked census. */
void census_text(struct page *page, const struct census *census, size_t limit);

/** The members "by", "total" and "rows". */
void census_json(struct json *json, const struct census *census, size_t limit);

/** The @limit largest changes, up or down. */
void changes_text(struct page *page, const struct census *new, const struct change_vector *changes,
                  size_t limit);

/** The members "by" and "rows". */
void changes_json(struct json *json, const struct census *new, const struct change_vector *changes,
                  size_t limit);

/** Appends, as one word for a shell, a filter for the objects of a row. Nothing if there is none.
 */
void census_append_filter(struct buffer *out, const struct census *census, struct census_key key);
