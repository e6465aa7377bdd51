/* The output of `dowse thunks`, `dowse duplicates` and `dowse pinned`. */
#pragma once

#include "analysis/census/duplicates.h"
#include "analysis/census/pinned.h"
#include "analysis/census/thunk_chains.h"
#include "report/snapshot/why_report.h"

/** The first @limit kinds of chain, each with the path to its longest. The snapshot has labels. */
void thunks_text(struct page *page, const struct inspection *inspection,
                 const struct thunk_chains_vector *chains, size_t limit);
void thunks_json(struct json *json, const struct inspection *inspection,
                 const struct thunk_chains_vector *chains, size_t limit);

void duplicates_text(struct page *page, const struct inspection *inspection,
                     const struct duplicate_vector *duplicates, size_t limit);
void duplicates_json(struct json *json, const struct inspection *inspection,
                     const struct duplicate_vector *duplicates, size_t limit);

/** @sparse has the paths to the objects of the emptiest blocks. */
void pinned_text(struct page *page, const struct pinned_use *use, const struct retainers *sparse,
                 size_t limit);
void pinned_json(struct json *json, const struct pinned_use *use, struct retainers *sparse,
                 size_t limit);
