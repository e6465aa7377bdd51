/* dowse duplicates */
#include <inttypes.h>

#include "cli/inspecting.h"
#include "report/snapshot/haskell_report.h"

enum {
    TEXT_VALUES = 20
};

static void print_text(struct page *page, const struct inspection *inspection,
                       const struct duplicate_vector *duplicates, size_t limit)
{
    const struct snapshot *snapshot = inspection->snapshot;
    duplicates_text(page, inspection, duplicates, limit);
    if (!snapshot->data.count)
        page_plain(page, "\nTo see the data, and to compare malloc blocks too, take "
                         "the snapshot with --contents.\n");
    if (duplicates->count) {
        uint64_t address = snapshot->graph.addresses.items[duplicates->items[0].object];
        page_next(page, "What holds the first", "why", text_phrase("%#" PRIx64, address).text);
    }
}

static struct error *answer(struct reading *reading)
{
    struct inspection *inspection = &reading->inspection;
    if (!inspection->snapshot->runtime && !inspection->snapshot->data.count)
        return error_new("%s has no data to compare: take the snapshot with --contents",
                         reading->file);
    SCOPED(duplicate_vector_deinit) struct duplicate_vector duplicates = {0};
    duplicates_find(inspection, reading->selection.objects, &duplicates);
    size_t limit = reading_limit(reading, TEXT_VALUES);
    if (reading->json)
        duplicates_json(inspecting_json(reading), inspection, &duplicates, limit);
    else
        print_text(inspecting_page(reading), inspection, &duplicates, limit);
    return NULL;
}

static int duplicates_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &duplicates_command};
    const struct cli_option options[] = {
        reading_where_option(&reading, "Compare only the objects that match"), {0}};
    return inspecting_answer(&reading, argc, argv, options,
                             SNAPSHOT_POINTERS | SNAPSHOT_DATA | SNAPSHOT_DETAILS, answer);
}

const struct command duplicates_command = {
    .name = "duplicates",
    .summary = "List the strings and byte arrays that a snapshot holds more than once",
    .help = "Usage: dowse duplicates FILE [OPTIONS]\n\n"
            "Lists equal data by the memory that its copies waste. Every snapshot of a Haskell\n"
            "program has hashes of its Strings and byte arrays. One taken with --contents also\n"
            "compares the malloc blocks that hold no pointer, and shows how each value begins.\n",
    .examples = "  dowse duplicates server.dowse\n"
                "  dowse duplicates server.dowse --where 'holder = g_cache and size > 1k'\n",
    .main = duplicates_main,
};
