/* The output of `dowse why`. */
#pragma once

#include "analysis/graph/retainers.h"
#include "report/snapshot/snapshot_page.h"

/** How much to say. */
struct why_detail {
    size_t limit;        /* of paths */
    bool has_all_steps;  /* of each example */
    bool has_other_ways; /* to each example; only for retainers that are from the roots */
};

/** The first paths, each with an example, and what no path leads to. */
void why_text(struct page *page, struct retainers *retainers, struct why_detail detail);

/** A line for each of the first @limit paths, and no more. */
void why_text_briefly(struct page *page, const struct retainers *retainers, size_t limit);

/** The member "paths". */
void why_json_paths(struct json *json, struct retainers *retainers, struct why_detail detail);

/** The member "lost". */
void why_json_lost(struct json *json, struct retainers *retainers, struct why_detail detail);
