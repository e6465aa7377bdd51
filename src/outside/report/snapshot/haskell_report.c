#include "report/snapshot/haskell_report.h"

#include <inttypes.h>

enum {
    PREVIEW_CHARACTERS = 40
};

void thunks_text(struct page *page, const struct inspection *inspection,
                 const struct thunk_chains_vector *chains, size_t limit)
{
    if (!chains->count)
        page_plain(page, "No thunk waits on another.\n");
    for (size_t i = 0; i < chains->count && i < limit; i++) {
        const struct thunk_chains *chain = &chains->items[i];
        const struct object_type *type = snapshot_type(inspection->snapshot, chain->member);
        page_plain(page, "%s", i ? "\n" : "");
        page_format(page, INK_STRONG, "A chain of %s",
                    text_counted(chain->longest.blocks, "thunk").text);
        page_plain(page, ", %s: ", text_counted(chain->longest.bytes, "byte").text);
        page_object(page, inspection, chain->member, true);
        if (!type->src)
            page_format(page, INK_FAINT, "  (info table %#" PRIx64 ")", type->info_address);
        page_plain(page, "\n");
        SCOPED(selection_deinit)
        struct selection head = selection_of_object(inspection->snapshot, chain->head);
        SCOPED(retainers_deinit) struct retainers path;
        retainers_init(&path, inspection, &head, (struct path_ends){0});
        VECTOR_EACH (retainer, &path.all)
            page_plain(page, "    held by %s\n", page_safe(page, retainer->text));
        if (chain->chain_count > 1)
            page_plain(page, "    one of %s from there, with %s, %s\n",
                       text_counted(chain->chain_count, "chain").text,
                       text_counted(chain->all.blocks, "thunk").text,
                       text_counted(chain->all.bytes, "byte").text);
    }
    if (chains->count && limit &&
        !snapshot_type(inspection->snapshot, chains->items[0].member)->src)
        page_plain(page, "\nTo see where a thunk was made, build with -finfo-table-map "
                         "(GHC 9.2 or later) or with -g.\n");
}

void thunks_json(struct json *json, const struct inspection *inspection,
                 const struct thunk_chains_vector *chains, size_t limit)
{
    JSON_EACH (json, "chains", chain, VECTOR_FIRST(chains, limit)) {
        const struct object_type *type = snapshot_type(inspection->snapshot, chain->member);
        json_number(json, "length", chain->longest.blocks);
        json_number(json, "bytes", chain->longest.bytes);
        json_address(json, "head", inspection->snapshot->graph.addresses.items[chain->head]);
        json_string(json, "label", object_type_name(inspection->recording, type));
        json_string(json, "closure", recording_text(inspection->recording, type->closure));
        json_address(json, "info", type->info_address);
        json_string(json, "src", recording_text(inspection->recording, type->src));
        json_number(json, "count", chain->chain_count);
        json_amount(json, "all", chain->all);
    }
}

static struct amount total_waste(const struct duplicate_vector *duplicates)
{
    struct amount waste = {0};
    VECTOR_EACH (duplicate, duplicates)
        amount_add(&waste, (struct amount){duplicate_waste(duplicate), duplicate->copies - 1});
    return waste;
}

void duplicates_text(struct page *page, const struct inspection *inspection,
                     const struct duplicate_vector *duplicates, size_t limit)
{
    if (!duplicates->count) {
        page_plain(page, "No data is there twice.\n");
        return;
    }
    page_plain(page, "Keeping one copy of each of %s would save up to %s.\n\n",
               text_counted(duplicates->count, "value").text,
               text_counted(total_waste(duplicates).bytes, "byte").text);
    page_format(page, INK_FAINT, "%13s %10s %9s  %14s  What\n", "Wasted", "Copies", "Each",
                "One is at");
    VECTOR_EACH (duplicate, VECTOR_FIRST(duplicates, limit)) {
        page_plain(page, "%13s %10s %9s  %#14" PRIx64 "  ",
                   text_count(duplicate_waste(duplicate)).text, text_count(duplicate->copies).text,
                   text_size(duplicate->bytes).text,
                   inspection->snapshot->graph.addresses.items[duplicate->object]);
        page_object(page, inspection, duplicate->object, false);
        if (duplicate->text) {
            page_plain(page, "  \"");
            text_append_clipped(&page->text, recording_text(page->recording, duplicate->text),
                                PREVIEW_CHARACTERS);
            page_plain(page, "\"");
        }
        page_plain(page, "\n");
    }
}

void duplicates_json(struct json *json, const struct inspection *inspection,
                     const struct duplicate_vector *duplicates, size_t limit)
{
    json_amount(json, "wasted", total_waste(duplicates));
    JSON_EACH (json, "duplicates", duplicate, VECTOR_FIRST(duplicates, limit)) {
        json_number(json, "copies", duplicate->copies);
        json_number(json, "bytes", duplicate->bytes);
        json_number(json, "wasted", duplicate_waste(duplicate));
        json_string(json, "text", recording_text(inspection->recording, duplicate->text));
        json_begin_object(json, "example");
        snapshot_json_object(json, inspection, duplicate->object);
        json_end_object(json);
    }
}

void pinned_text(struct page *page, const struct pinned_use *use, const struct retainers *sparse,
                 size_t limit)
{
    if (!use->all.blocks.blocks) {
        page_plain(page, "There is no block of small pinned objects.\n");
        return;
    }
    page_plain(page, "Small pinned objects use %s of the %s in their %s (%s).\n\n",
               text_size(use->all.live.bytes).text, text_size(use->all.blocks.bytes).text,
               text_counted(use->all.blocks.blocks, "block").text,
               text_percent(use->all.live.bytes, use->all.blocks.bytes).text);
    page_format(page, INK_FAINT, "%-10s %10s %10s %10s %10s\n", "Full", "Blocks", "Objects", "Live",
                "Unused");
    for (size_t i = 0; i < PINNED_BANDS; i++) {
        const struct pinned_band *band = &use->bands[i];
        page_plain(
            page, "%2zu to %3zu%% %10s %10s %10s %10s\n", i * 100 / PINNED_BANDS,
            (i + 1) * 100 / PINNED_BANDS, text_count(band->blocks.blocks).text,
            text_count(band->live.blocks).text, text_size(band->live.bytes).text,
            text_size(band->blocks.bytes - min_u64(band->live.bytes, band->blocks.bytes)).text);
    }
    if (sparse->all.count && limit)
        page_plain(page, "\nWhat keeps the emptiest blocks:\n");
    why_text_briefly(page, sparse, limit);
}

void pinned_json(struct json *json, const struct pinned_use *use, struct retainers *sparse,
                 size_t limit)
{
    json_amount(json, "blocks", use->all.blocks);
    json_amount(json, "live", use->all.live);
    JSON_OBJECTS (json, "bands", i, PINNED_BANDS) {
        json_number(json, "from_percent", i * 100 / PINNED_BANDS);
        json_amount(json, "blocks", use->bands[i].blocks);
        json_amount(json, "live", use->bands[i].live);
    }
    why_json_paths(json, sparse, (struct why_detail){.limit = limit});
}
