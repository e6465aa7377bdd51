/* dowse thunks */
#include "cli/inspecting.h"
#include "report/snapshot/haskell_report.h"

enum {
    TEXT_CHAINS = 5
};

static struct error *answer(struct reading *reading)
{
    struct inspection *inspection = &reading->inspection;
    if (!inspection->snapshot->runtime)
        return error_new("%s has no thunks: it is not of a Haskell program", reading->file);
    SCOPED(thunk_chains_vector_deinit) struct thunk_chains_vector chains = {0};
    thunk_chains_find(inspection, &chains);
    size_t limit = reading_limit(reading, TEXT_CHAINS);
    if (reading->json) {
        thunks_json(inspecting_json(reading), inspection, &chains, limit);
    } else {
        thunks_text(inspecting_page(reading), inspection, &chains, limit);
        page_next(&reading->page, "All the thunks, chained or not", "why", "'closure ~ ^THUNK'");
    }
    return NULL;
}

static int thunks_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &thunks_command};
    return inspecting_answer(&reading, argc, argv, NULL, SNAPSHOT_LABELS, answer);
}

const struct command thunks_command = {
    .name = "thunks",
    .summary = "List the longest chains of Haskell thunks, and where they were made",
    .help = "Usage: dowse thunks FILE [OPTIONS]\n\n"
            "Finds thunks that wait on other thunks, the usual sign of a lazy accumulator. Gives\n"
            "the longest chain from each place in the source, and what holds it. Places need a\n"
            "build with -finfo-table-map or -g.\n",
    .examples = "  dowse snapshot -o server.dowse $(pidof server) && dowse thunks server.dowse\n",
    .main = thunks_main,
};
