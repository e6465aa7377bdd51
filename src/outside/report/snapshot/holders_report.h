/* The output of `dowse holders`. */
#pragma once

#include "analysis/graph/holder_tree.h"
#include "report/snapshot/snapshot_page.h"

/** How much of the tree to show. */
struct holders_cut {
    size_t holders, children; /* the most of each, under one parent */
    uint32_t depth;           /* levels under a holder */
    uint64_t least_bytes;     /* that a row under a holder must retain */
};

/** What fits on a screen or two. */
struct holders_cut holders_cut_for_text(const struct holder_tree *tree);

void holders_text(struct page *page, const struct holder_tree *tree, struct holders_cut cut);

/** The member "holders", or "owners" for a tree of those. */
void holders_json(struct json *json, const struct holder_tree *tree, struct holders_cut cut);

/** Offers the `dowse why` that leads on from the largest holder; nothing if there is none. */
void holders_page_next(struct page *page, const struct holder_tree *tree);
