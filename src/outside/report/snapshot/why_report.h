/* The output of `dowse why`. */
#pragma once

#include "analysis/graph/retainers.h"
#include "report/snapshot/snapshot_page.h"

/** The first @limit paths, each with an example, and what no path leads to. */
void why_text(struct page *page, struct retainers *retainers, size_t limit);

/** A line for each of the first @limit paths, and no more. */
void why_text_briefly(struct page *page, const struct retainers *retainers, size_t limit);

/** The member "paths". */
void why_json_paths(struct json *json, struct retainers *retainers, size_t limit);
