/* The processes of a merged recording, side by side. */
#pragma once

#include "report/json.h"
#include "report/page.h"

/** "4 processes of app, merged", and the end of the line. */
void shares_print_heading(struct page *page);

/** A table of the processes, or of their spread if they are many; then those that stand out. */
void shares_print(struct page *page);

/** Offers the command that shows the first outlier. There must be one. */
void shares_print_next(struct page *page);

/** The members "processes" and "outliers". */
void shares_write_json(struct json *json, const struct recording *recording);
