/* The text and JSON of `dowse costs`, and the costs in a summary. */
#pragma once

#include "analysis/costs/cost_rows.h"
#include "report/json.h"
#include "report/page.h"

struct cost_listing {
    const struct cost_query *query;
    struct cost_row_vector rows; /* in order */
    size_t shown;
    const struct cost_graph *graph; /* or NULL: callers and callees go with each row */
    bool is_selection;
    const struct row_events *events; /* by a row's number; NULL without a simulation */
    unsigned columns;                /* the events that the text shows of those, a bit for each */
};

/** The total, and the functions that cost the most. */
void costs_page_summary(struct page *page);

void costs_page_totals(struct page *page, const struct cost_listing *listing);
void costs_page_rows(struct page *page, const struct cost_listing *listing);
void costs_json(struct json *json, const struct recording *recording,
                const struct cost_listing *listing);

/** The members that name a row's place. */
void costs_json_place(struct json *json, const struct recording *recording,
                      struct stack_place place, enum grain grain);

/** For each shown function of @functions: its lines among @lines, which are at GRAIN_LINE. */
void costs_page_source(struct page *page, const struct cost_listing *functions,
                       const struct cost_row_vector *lines);
