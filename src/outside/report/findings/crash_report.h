/* How a signal ended a process, as text and as JSON. docs/crashes.md explains it. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** Such as "Null pointer". */
const char *crash_title(enum crash_cause cause);

/** Whether a process died of its own fault or abort, whether or not dowse saw where. */
bool crashes_exist(const struct recording *recording);

/* These append safe text. */

/** Such as `thread 2 "worker"`. Nothing for the main thread. */
void crash_append_thread(struct buffer *out, const struct recording *recording,
                         const struct crash *crash);

/** Whole sentences: the explanation, the program's own message and any recursion. */
void crash_append_details(struct buffer *out, const struct recording *recording,
                          const struct crash *crash);

/** Each with its stack and then an empty line. Of a merged recording's, only the first few. */
void crashes_print(struct page *page);

/** The members "ending_stack" and "crashes". */
void crashes_write_json(struct json *json, const struct recording *recording);
