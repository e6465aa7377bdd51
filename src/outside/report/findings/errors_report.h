/* Memory errors, as text and as JSON. docs/check.md explains them. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** Such as "Heap overflow". */
const char *errors_title(enum memory_error_kind kind);

/* These append safe text. */

/** Such as "write of 1 byte by strcpy". */
void errors_append_action(struct buffer *out, const struct recording *recording,
                          const struct memory_error *error);

/** A sentence without its stop, such as "0x1040 is 0 bytes after a block of 10 bytes". Nothing for
 * an overlap outside the heap. */
void errors_append_whereabouts(struct buffer *out, const struct memory_error *error);

/** For the summary: the count, and a line for each of the first. Nothing without a check. */
void errors_page_summary(struct page *page);

/** The only error of @recording, while its program waits. */
void errors_print_as_found(FILE *out, const struct recording *recording,
                           const struct report_style *style);

void errors_print(struct page *page, size_t limit);
void errors_json(struct json *json, const struct recording *recording, size_t limit);
