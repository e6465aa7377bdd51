/* Memory errors, as text and as JSON. docs/check.md explains them. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** Such as "Heap overflow". */
const char *errors_title(enum memory_error_kind kind);

/** The same, or one that tells more, such as "Stack overflow". */
const char *errors_title_of(const struct memory_error *error);

/* These append safe text. */

/** Such as "write of 1 byte by strcpy". */
void errors_append_action(struct buffer *out, const struct recording *recording,
                          const struct memory_error *error);

/** The title and the action, as one sentence without its stop. */
void errors_append_headline(struct buffer *out, const struct recording *recording,
                            const struct memory_error *error);

/** Whole sentences that say where the address lies, and where an uninitialised value came from.
 *  There may be none. */
void errors_append_details(struct buffer *out, const struct recording *recording,
                           const struct memory_error *error);

/** A stack that explains an error. */
struct error_part {
    const char *caption; /* such as "Freed" */
    struct stack_place place;
};

enum {
    MOST_ERROR_PARTS = 3
};

/** Lists those besides the error's own, and returns their count. */
size_t errors_list_parts(const struct recording *recording, const struct memory_error *error,
                         struct error_part out[MOST_ERROR_PARTS]);

/** For the summary: the count, and a line for each of the first. Nothing without a check. */
void errors_page_summary(struct page *page);

/** The only error of @recording, while its program waits. */
void errors_print_as_found(FILE *out, const struct recording *recording,
                           const struct report_style *style);

void errors_print(struct page *page, size_t limit);
void errors_json(struct json *json, const struct recording *recording, size_t limit);
