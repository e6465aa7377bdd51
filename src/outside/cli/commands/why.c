/* dowse why */
#include <string.h>

#include "cli/inspecting.h"
#include "report/snapshot/why_report.h"

enum {
    TEXT_PATHS = 10
};

/* @from names roots, or is a filter for objects. */
static struct error *find_starts(struct reading *reading, const char *from, uint64_t **roots,
                                 struct selection *sources)
{
    if ((*roots = roots_named(&reading->inspection, from)))
        return NULL;
    AUTO(filter_destroy) struct filter *filter = NULL;
    struct error *error = filter_parse(from, &filter);
    if (!error)
        return inspecting_select(reading, filter, sources);
    if (strpbrk(from, "=<>~"))
        cli_usage_error(&why_command, "--from: %s.", error->message);
    cli_usage_error(&why_command,
                    "--from takes a filter or a root, and no root that points into the heap is "
                    "called '%s'; 'dowse holders' lists them",
                    from);
}

static void print_text(struct page *page, struct retainers *retainers, struct why_detail detail)
{
    why_text(page, retainers, detail);
    page_advice(page);
    if (!retainers->matched.blocks)
        page_next(page, "What there is", "census", "");
    else if (!retainers->all.count && retainers->is_from_roots)
        page_next(page, "The leaks", "leaks", "");
    else if (retainers->all.count > detail.limit)
        page_next(page, "Who owns the most", "holders", "");
    else
        page_next(page, "To walk from object to object", "explore", "");
}

static struct error *answer(struct reading *reading, const char *from, struct why_detail detail)
{
    SCOPED(selection_deinit) struct selection sources = {0};
    AUTO(free) uint64_t *roots = NULL;
    struct error *error = inspecting_open_selected(reading, SNAPSHOT_LABELS | SNAPSHOT_DATA);
    if (error || (from && (error = find_starts(reading, from, &roots, &sources))))
        return error;
    if (sources.objects && !sources.amount.blocks)
        return error_new("no object matches --from '%s'", from);
    SCOPED(retainers_deinit) struct retainers retainers;
    retainers_init(&retainers, &reading->inspection, &reading->selection,
                   (struct path_ends){.roots = roots, .sources = sources.objects});
    detail.limit = reading_limit(reading, TEXT_PATHS);
    if (reading->json) {
        struct json *json = inspecting_json(reading);
        json_amount(json, "matched", retainers.matched);
        json_amount(json, "unreached", retainers.unreached);
        why_json_paths(json, &retainers, detail);
        why_json_lost(json, &retainers, detail);
    } else {
        print_text(inspecting_page(reading), &retainers, detail);
    }
    return NULL;
}

static int why_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &why_command};
    const char *from = NULL;
    struct why_detail detail = {0};
    const struct cli_option options[] = {
        {"--from START", "Start at the root of that name, or at the objects that a filter matches",
         .text = &from},
        {"--all-steps", "Show every step of each example, however long",
         .flag = &detail.has_all_steps},
        {"--other-ways", "Also list the other paths to each example",
         .flag = &detail.has_other_ways},
        {0}};
    inspecting_parse(&reading, argc, argv, options);
    if (from && detail.has_other_ways)
        cli_usage_error(&why_command, "--other-ways starts at every root, so it takes no --from");
    if (argc - optind < 2)
        cli_usage_error(&why_command,
                        "name a recording and a filter, such as 'size >= 4k' or 'true'");

    /* An address alone is a filter, and so are the words of one that was not quoted. */
    SCOPED(buffer_deinit) struct buffer filter = {0};
    if (strncasecmp(argv[optind + 1], "0x", 2) == 0)
        buffer_format(&filter, "address = ");
    for (int i = optind + 1; i < argc; i++)
        buffer_format(&filter, "%s%s", i > optind + 1 ? " " : "", argv[i]);
    cli_check_usage(&why_command, filter_parse(buffer_text(&filter), &reading.filter));
    return reading_finish(&reading,
                          reading_load(&reading, argv[optind]) ?: answer(&reading, from, detail));
}

const struct command why_command = {
    .name = "why",
    .summary = "Show the paths from roots that keep chosen objects alive",
    .help =
        "Usage: dowse why FILE FILTER [OPTIONS]\n\n"
        "Shows the path from its owner to each object of a snapshot that the filter matches:\n"
        "the strongest, from the most lasting root, and then the shortest. Paths that read the\n"
        "same are counted together, and lists and trees fold into (->next)*. Without types, [+8]\n"
        "is the pointer at that offset. An address alone is a filter too.\n",
    .notes = "A filter can test:\n" OBJECT_FIELDS_HELP,
    .examples = "  dowse why server.dowse 'site = buffer_new and age > 1min'\n"
                "  dowse why server.dowse 'size >= 4k' --from g_cache\n"
                "  dowse why server.dowse 'constructor = Session' --limit 3\n"
                "  dowse why server.dowse 0x55d0c8a4b2a0\n",
    .main = why_main,
};
