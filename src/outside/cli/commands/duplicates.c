/* dowse duplicates */
#include "cli/inspecting.h"
#include "report/snapshot/haskell_report.h"

enum {
    TEXT_VALUES = 20
};

static void print_text(const struct reading *reading, const struct inspection *inspection,
                       const struct duplicate_vector *duplicates)
{
    SCOPED(page_deinit) struct page page = inspecting_page(reading, inspection);
    duplicates_text(&page, inspection, duplicates, reading_limit(reading, TEXT_VALUES));
    if (!inspection->snapshot->data.count)
        page_format(&page, INK_PLAIN,
                    "\nTo see the data, and to compare malloc blocks too, take "
                    "the snapshot with --contents.\n");
    SCOPED(buffer_deinit) struct buffer next = {0};
    if (duplicates->count) {
        buffer_format(&next, "%#llx",
                      (unsigned long long)
                          inspection->snapshot->graph.addresses.items[duplicates->items[0].object]);
        page_next(&page, "What holds the first", "why", buffer_text(&next));
    }
    inspecting_write(&page);
}

static struct error *answer(const struct reading *reading, struct inspection *inspection,
                            const uint64_t *selected)
{
    if (!inspection->snapshot->runtime && !inspection->snapshot->data.count)
        return error_new("%s has no data to compare: take the snapshot with --contents",
                         reading->file);
    SCOPED(duplicate_vector_deinit) struct duplicate_vector duplicates = {0};
    duplicates_find(inspection, selected, &duplicates);
    if (!reading->json) {
        print_text(reading, inspection, &duplicates);
        return NULL;
    }
    struct json json = inspecting_json(inspection);
    duplicates_json(&json, inspection, &duplicates, reading_limit(reading, TEXT_VALUES));
    json_end_object(&json);
    return NULL;
}

static int duplicates_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &duplicates_command};
    const struct cli_option options[] = {
        reading_where_option(&reading, "Compare only the objects that match"), {0}};
    inspecting_parse(&reading, argc, argv, options);
    return inspecting_answer(&reading, argc, argv,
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
