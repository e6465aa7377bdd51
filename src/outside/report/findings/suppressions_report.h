/* What each suppression hid. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** The total, and the @most entries that hid most. Nothing if the recording has no entries. */
void suppressions_print(struct page *page, size_t most);

/** The members "suppressed" and "suppressions". */
void suppressions_write_json(struct json *json, const struct recording *recording);
