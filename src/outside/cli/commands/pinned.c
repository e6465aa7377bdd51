/* dowse pinned */
#include "cli/inspecting.h"
#include "report/snapshot/haskell_report.h"

enum {
    TEXT_PATHS = 5
};

static struct error *answer(struct reading *reading)
{
    struct inspection *inspection = &reading->inspection;
    if (!inspection->snapshot->runtime)
        return error_new("%s has no pinned blocks: it is not of a Haskell program", reading->file);
    struct pinned_use use = pinned_measure(inspection->snapshot);
    SCOPED(retainers_deinit) struct retainers sparse;
    retainers_init(&sparse, inspection, &use.sparse, (struct path_ends){0});
    selection_deinit(&use.sparse);
    if (reading->json) {
        pinned_json(inspecting_json(reading), &use, &sparse, reading_limit(reading, TEXT_PATHS));
    } else {
        pinned_text(inspecting_page(reading), &use, &sparse, reading_limit(reading, TEXT_PATHS));
        page_next(&reading->page, "All the byte arrays", "why", "'closure = ARR_WORDS'");
    }
    return NULL;
}

static int pinned_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &pinned_command};
    return inspecting_answer(&reading, argc, argv, NULL, SNAPSHOT_LABELS | SNAPSHOT_DETAILS,
                             answer);
}

const struct command pinned_command = {
    .name = "pinned",
    .summary = "Show how fragmented the pinned memory of a Haskell program is",
    .help =
        "Usage: dowse pinned FILE [OPTIONS]\n\n"
        "GHC cannot move pinned byte arrays, such as those of ByteStrings, so one small live\n"
        "array keeps a whole block. Shows how full those blocks are, and what holds the arrays\n"
        "in the emptiest.\n",
    .examples = "  dowse snapshot -o server.dowse $(pidof server) && dowse pinned server.dowse\n",
    .main = pinned_main,
};
