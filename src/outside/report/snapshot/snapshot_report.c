#include "report/snapshot/snapshot_report.h"

#include "report/findings/leaks_text.h"
#include "report/profile/resident_report.h"
#include "report/snapshot/census_report.h"
#include "report/snapshot/haskell_report.h"
#include "report/snapshot/holders_report.h"

enum {
    MOST_ROWS = 5,
    /* A shorter chain of thunks is no news. */
    LEAST_THUNKS = 100
};

static struct holders_cut cut_for(const struct holder_tree *tree)
{
    return (struct holders_cut){MOST_ROWS, 2, 8, tree->total.bytes / 10 + 1};
}

static void print_long_thunks(struct page *page, const struct inspection *inspection)
{
    SCOPED(thunk_chains_vector_deinit) struct thunk_chains_vector chains = {0};
    thunk_chains_find(inspection, &chains);
    if (!chains.count || chains.items[0].longest.blocks < LEAST_THUNKS)
        return;
    page_plain(page, "\n");
    thunks_text(page, inspection, &chains, 1);
}

void snapshot_report_print(struct page *page, const struct inspection *inspection)
{
    struct totals totals = totals_of(page->recording);
    page_format(page, INK_STRONG, "dowse: ");
    snapshot_page_begin(page, inspection);
    if (resident_is_worth_showing(&inspection->snapshot->resident)) {
        resident_report_snapshot(page, inspection->snapshot);
        page_plain(page, "\n");
    }
    if (inspection->snapshot->runtime)
        page_plain(page, "%s. Of the malloc heap:\n",
                   page_string(page, inspection->snapshot->runtime));
    leaks_text_totals(page, &totals);
    SCOPED(holder_tree_deinit) struct holder_tree tree;
    holder_tree_init_owned(&tree, inspection, NULL);
    page_plain(page, "\n");
    holders_text(page, &tree, cut_for(&tree));
    SCOPED(census_deinit)
    struct census census = {.fields = {inspection_default_key(inspection)}, .key_count = 1};
    census_add_objects(&census, inspection, NULL);
    census_rank(&census);
    page_plain(page, "\n");
    census_text(page, &census, MOST_ROWS);
    if (inspection->snapshot->runtime)
        print_long_thunks(page, inspection);
    page_advice(page);
    page_next(page, "Who holds what, in full", "holders", "");
}

void snapshot_report_json(struct json *json, const struct inspection *inspection)
{
    if (inspection->snapshot->usable_sizes) {
        recording_json_leak_totals(json, "leaks", inspection->recording);
        resident_report_json(json, inspection->recording);
        snapshot_json_list(json, inspection->recording);
    } else {
        recording_json_report(json, inspection->recording);
    }
    SCOPED(holder_tree_deinit) struct holder_tree tree;
    holder_tree_init(&tree, inspection, NULL);
    holders_json(json, &tree, cut_for(&tree));
    SCOPED(holder_tree_deinit) struct holder_tree owned;
    holder_tree_init_owned(&owned, inspection, NULL);
    holders_json(json, &owned, cut_for(&owned));
}

void snapshot_leaks_print(struct page *page, const struct census *records, size_t limit)
{
    struct totals totals = totals_of(page->recording);
    leaks_text_totals(page, &totals);
    if (records->rows.count) {
        page_plain(page, "\n");
        census_text(page, records, limit);
        page_plain(page,
                   "\nTo see where they were allocated, start the program with 'dowse run'.\n");
        page_next(page, "How the lost blocks hang together", "holders",
                  "--where 'leak != reachable'");
    } else {
        page_next(page, "Who holds what is reachable", "holders", "");
    }
}

void snapshot_leaks_json(struct json *json, const struct recording *recording,
                         const struct census *records, size_t limit)
{
    recording_json_leak_totals(json, "totals", recording);
    json_amount(json, "selected", records->total);
    JSON_EACH (json, "records", row, VECTOR_FIRST(&records->rows, limit)) {
        json_string(json, "kind", strings_get(&records->strings, row->keys[0].name));
        json_amount_members(json, row->amount);
        json_number(json, "size", row->amount.bytes / row->amount.blocks);
        json_raw(json, "stack", "[]");
    }
}
