/* dowse holders */
#include "cli/inspecting.h"
#include "report/snapshot/holders_report.h"

static struct holders_cut choose_cut(const struct reading *reading, const struct holder_tree *tree)
{
    struct holders_cut cut = holders_cut_for_text(tree);
    if (reading->json || reading->has_limit)
        cut = (struct holders_cut){reading_limit(reading, 0), reading_limit(reading, 0), UINT32_MAX,
                                   0};
    if (reading->grouping.depth)
        cut.depth = reading->grouping.depth;
    return cut;
}

static struct error *answer(struct reading *reading, bool wants_retained)
{
    struct inspection *inspection = &reading->inspection;
    struct error *error = inspecting_open_selected(reading, SNAPSHOT_LABELS);
    SCOPED(holder_tree_deinit) struct holder_tree owned = {0}, retained = {0};
    if (error)
        return error;
    if (reading->json || wants_retained) {
        if ((error = inspection_prepare_both_trees(inspection)))
            return error;
        holder_tree_init(&retained, inspection, reading->selection.objects);
    }
    if (reading->json || !wants_retained)
        holder_tree_init_owned(&owned, inspection, reading->selection.objects);
    if (reading->json) {
        json_amount(inspecting_json(reading), "total", retained.total);
        holders_json(&reading->document, &owned, choose_cut(reading, &owned));
        holders_json(&reading->document, &retained, choose_cut(reading, &retained));
        return NULL;
    }
    const struct holder_tree *tree = wants_retained ? &retained : &owned;
    struct page *page = inspecting_page(reading);
    holders_text(page, tree, choose_cut(reading, tree));
    page_advice(page);
    holders_page_next(page, tree);
    return NULL;
}

static int holders_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &holders_command};
    bool wants_retained = false;
    const struct cli_option options[] = {
        reading_where_option(&reading, "Count only the objects that match"),
        reading_depth_option(&reading, "Show N levels under each root"),
        {"--retained", "List what each root retains, with its dominator tree",
         .flag = &wants_retained},
        {0}};
    inspecting_parse(&reading, argc, argv, options);
    return reading_finish(&reading,
                          reading_open(&reading, argc, argv) ?: answer(&reading, wants_retained));
}

const struct command holders_command = {
    .name = "holders",
    .summary = "Show who owns how much of a snapshot",
    .help = "Usage: dowse holders FILE [OPTIONS]\n\n"
            "Charges each object to one root, its owner, by the strongest path that leads to it.\n"
            "Under each owner are those paths, with like objects as one row. Beside it is what it\n"
            "alone retains: the memory that would be unreachable without it.\n",
    .notes = "Without --limit, text leaves out what is under 2% of the whole.\n",
    .examples = "  dowse holders server.dowse\n"
                "  dowse holders server.dowse --where 'era = 1'\n"
                "  dowse holders server.dowse --ignore-edge object.gc_next\n"
                "  dowse holders server.dowse@peak --limit all --depth 2\n",
    .main = holders_main,
};
