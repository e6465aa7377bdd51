/* dowse holders */
#include "cli/inspecting.h"
#include "report/snapshot/holders_report.h"

static struct error *answer(struct reading *reading)
{
    struct error *error = inspection_prepare_dominators(&reading->inspection);
    if (error)
        return error;
    SCOPED(holder_tree_deinit) struct holder_tree tree;
    holder_tree_init(&tree, &reading->inspection, reading->selection.objects);
    struct holders_cut cut = holders_cut_for_text(&tree);
    if (reading->json || reading->has_limit)
        cut = (struct holders_cut){reading_limit(reading, 0), reading_limit(reading, 0), UINT32_MAX,
                                   0};
    if (reading->grouping.depth)
        cut.depth = reading->grouping.depth;
    if (reading->json) {
        json_amount(inspecting_json(reading), "total", tree.total);
        holders_json(&reading->document, &tree, cut);
        return NULL;
    }
    struct page *page = inspecting_page(reading);
    holders_text(page, &tree, cut);
    page_advice(page);
    holders_page_next(page, &tree);
    return NULL;
}

static int holders_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &holders_command};
    const struct cli_option options[] = {
        reading_where_option(&reading, "Count only the objects that match"),
        reading_depth_option(&reading, "Show N levels under each holder"),
        {0}};
    return inspecting_answer(&reading, argc, argv, options, 0, answer);
}

const struct command holders_command = {
    .name = "holders",
    .summary = "Show who retains how much of a snapshot",
    .help = "Usage: dowse holders FILE [OPTIONS]\n\n"
            "Lists the roots by what each retains: the memory that would be unreachable without\n"
            "it. Under each is its dominator tree, with like objects as one row. What several\n"
            "roots share, and so none retains, is listed under all their names.\n",
    .notes = "Without --limit, text leaves out what is under 2% of the whole.\n",
    .examples = "  dowse holders server.dowse\n"
                "  dowse holders server.dowse --where 'era = 1'\n"
                "  dowse holders server.dowse@peak --limit all --depth 2\n",
    .main = holders_main,
};
