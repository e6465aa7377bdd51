/* dowse top */
#include "cli/reading.h"
#include "report/recording_json.h"
#include "report/top_text.h"

enum {
    OPTION_SORT = OPTION_FIRST_FREE,
    OPTION_TREE
};

enum {
    TEXT_STACKS = 5,
    TEXT_ROWS = 20,
    TEXT_BRANCHES = 8,
    TEXT_TREE_DEPTH = 6,
    TEXT_LEAST_SHARE = 50 /* a node under one part in this many is left out of the tree */
};

extern const struct command top_command;

static struct tree_options choose_tree(const struct reading *reading, enum measure measure,
                                       const struct group *selected)
{
    struct tree_options tree = {.grouping = reading->grouping, .measure = measure};
    if (!tree.grouping.depth)
        tree.grouping.depth = reading->json ? WHOLE_STACK : TEXT_TREE_DEPTH;
    tree.most_roots = tree.most_callers = reading_limit(reading, TEXT_BRANCHES);
    if (!reading->json && !reading->has_limit && measure != MEASURE_LIFETIME)
        tree.least = max_u64(measure_of(&selected->sum, measure) / TEXT_LEAST_SHARE, 1);
    return tree;
}

static void print_top(const struct reading *reading, enum measure measure, bool as_tree)
{
    const struct recording *recording = reading->recording;
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, reading->style.all_frames);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &roles, .grouping = reading_grouping(reading)};
    SCOPED(u32_vector_deinit) struct u32_vector selected = {0};
    for (uint32_t i = 0; i < recording->sites.count; i++) {
        const struct site *site = &recording->sites.items[i];
        if (reading_selects(reading, i, site->total, SUBJECT_UNKNOWN)) {
            u32_vector_push(&selected, i);
            grouper_add(&grouper, group_of_site(site));
        }
    }
    size_t limit = reading_limit(reading, grouper.grouping.depth == 1 ? TEXT_ROWS : TEXT_STACKS);
    struct listing listing = listing_rank(&grouper, measure, limit);
    listing.filtered = reading->filter;
    SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
    if (as_tree) {
        struct tree_options options = choose_tree(reading, measure, &listing.matched);
        site_tree_build(&roles, &selected, &options, &tree);
        listing.tree = &tree;
    }
    if (reading->json)
        recording_json_top(stdout, recording, &listing);
    else
        top_text_print(stdout, recording, &listing, &reading->style);
}

static int top_main(int argc, char **argv)
{
    static const struct option options[] = {READING_OPTIONS,
                                            LISTING_OPTIONS,
                                            {"sort", required_argument, NULL, OPTION_SORT},
                                            {"tree", no_argument, NULL, OPTION_TREE},
                                            {0}};
    static const char *const measures[] = {"peak",        "total",       "end",      "maximum",
                                           "allocations", "short-lived", "lifetime", NULL};
    SCOPED(reading_deinit) struct reading reading = {.command = &top_command};
    enum measure measure = MEASURE_PEAK;
    bool as_tree = false;
    for (int option; (option = reading_next_option(&reading, argc, argv, options)) != -1;) {
        if (option == OPTION_SORT)
            measure = cli_choice(&top_command, "--sort", optarg, measures);
        else
            as_tree = true;
    }
    struct error *error = reading_open(&reading, argc, argv);
    if (error)
        return cli_finish(error);
    reading_bind_filter(&reading, SITE_FIELDS);
    print_top(&reading, measure, as_tree);
    return 0;
}

const struct command top_command = {
    .name = "top",
    .summary = "List the sites that allocate the most",
    .help = "Usage: dowse top FILE [OPTIONS]\n\n"
            "Lists where memory was allocated, the largest first.\n\n"
            "  --sort MEASURE   peak (the default), total, end or maximum bytes; allocations,\n"
            "                   short-lived or lifetime\n"
            "  --tree           Show each site with its callers beneath it; --depth and --limit\n"
            "                   then bound the levels and the branches\n" LISTING_HELP READING_HELP
            "\nA filter can test site, module, thread, and a site's total bytes and blocks.\n"
            "\nExamples:\n"
            "  dowse top server.dowse --tree\n"
            "  dowse top server.dowse --by line --sort allocations\n"
            "  dowse top server.dowse --where 'module = libxml2 and bytes > 1m' --json\n",
    .main = top_main,
};
