/* dowse holders */
#include "cli/inspecting.h"
#include "report/snapshot/holders_report.h"

extern const struct command holders_command;

static void print_holders(const struct reading *reading, const struct inspection *inspection,
                          const struct holder_tree *tree)
{
    struct holders_cut cut = holders_cut_for_text(tree);
    if (reading->json || reading->has_limit)
        cut = (struct holders_cut){reading_limit(reading, 0), reading_limit(reading, 0), UINT32_MAX,
                                   0};
    if (reading->grouping.depth)
        cut.depth = reading->grouping.depth;
    if (reading->json) {
        struct json json = inspecting_json(inspection);
        json_amount(&json, "total", tree->total);
        holders_json(&json, tree, cut);
        json_end_object(&json);
        return;
    }
    SCOPED(page_deinit) struct page page = inspecting_page(reading, inspection);
    holders_text(&page, tree, cut);
    page_advice(&page);
    SCOPED(buffer_deinit) struct buffer next = {0};
    holders_append_next(tree, &next);
    if (next.count)
        page_next(&page, "The paths in full", "why", buffer_text(&next));
    inspecting_write(&page);
}

static struct error *answer(const struct reading *reading)
{
    SCOPED(inspection_deinit) struct inspection inspection = {0};
    SCOPED(selection_deinit) struct selection selection = {0};
    struct error *error = inspecting_open(reading, &inspection, 0);
    if (error || (error = inspecting_select(reading, &inspection, reading->filter, &selection)) ||
        (error = inspection_prepare_dominators(&inspection)))
        return error;
    SCOPED(holder_tree_deinit) struct holder_tree tree;
    holder_tree_init(&tree, &inspection, selection.objects);
    print_holders(reading, &inspection, &tree);
    return NULL;
}

static int holders_main(int argc, char **argv)
{
    static const struct option options[] = {
        INSPECTING_OPTIONS, WHERE_OPTION, {"depth", required_argument, NULL, OPTION_DEPTH}, {0}};
    return inspecting_main(&holders_command, argc, argv, options, answer);
}

const struct command holders_command = {
    .name = "holders",
    .summary = "Show who retains how much of a snapshot",
    .help = "Usage: dowse holders FILE [OPTIONS]\n\n"
            "Lists the roots by what each retains: the memory that would be unreachable without\n"
            "it. Under each is its dominator tree, with like objects as one row. What several\n"
            "roots share, and so none retains, is listed under all their names.\n\n"
            "  --where FILTER   Count only the objects that match\n"
            "  --depth N        Show N levels under each holder\n" INSPECTING_HELP
            "\nWithout --limit, text leaves out what is under 2% of the whole.\n"
            "\nExamples:\n"
            "  dowse holders server.dowse\n"
            "  dowse holders server.dowse --where 'era = 1'\n"
            "  dowse holders server.dowse@peak --limit all --depth 2\n",
    .main = holders_main,
};
