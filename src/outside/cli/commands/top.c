/* dowse top */
#include <unistd.h>

#include "analysis/sites/advice.h"
#include "capture/run/live.h"
#include "cli/reading.h"
#include "report/profile/recording_json.h"
#include "report/profile/top_text.h"

#define CLEAR_SCREEN "\033[H\033[2J"

enum {
    TEXT_STACKS = 5,
    TEXT_ROWS = 20,
    TEXT_BRANCHES = 8,
    TEXT_TREE_DEPTH = 6,
    TEXT_LEAST_SHARE = 50 /* a node under one part in this many is left out of the tree */
};

enum top_subject {
    TOP_HEAP,
    TOP_COPIES,
    TOP_MAPPINGS,
    TOP_POOLS
};

struct top_request {
    enum measure measure;
    bool as_tree;
    enum top_subject instead;
    enum site_class only;
    double least_percent; /* of a node of the tree, or below 0 */
};

static struct tree_options choose_tree(const struct reading *reading,
                                       const struct top_request *request,
                                       const struct group *selected)
{
    enum measure measure = request->measure;
    struct tree_options tree = {.grouping = reading->grouping, .measure = measure};
    if (!tree.grouping.depth)
        tree.grouping.depth = reading->json ? WHOLE_STACK : TEXT_TREE_DEPTH;
    tree.most_roots = tree.most_callers = reading_limit(reading, TEXT_BRANCHES);
    if (!reading->json && !reading->has_limit && measure != MEASURE_LIFETIME)
        tree.least = max_u64(measure_of(&selected->sum, measure) / TEXT_LEAST_SHARE, 1);
    if (request->least_percent >= 0)
        tree.least =
            (uint64_t)((double)measure_of(&selected->sum, measure) * request->least_percent / 100);
    return tree;
}

static void print_top(struct reading *reading, const struct top_request *request)
{
    const struct recording *recording = reading->recording;
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, reading->style.all_frames);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &roles, .grouping = reading_grouping(reading)};
    SCOPED(u32_vector_deinit) struct u32_vector selected = {0};
    for (uint32_t i = 0; i < recording->sites.count; i++) {
        const struct site *site = &recording->sites.items[i];
        if (!site_is_placeholder(site) &&
            reading_selects(reading, i, site->total, SUBJECT_UNKNOWN) &&
            advice_site_is(site, request->only)) {
            u32_vector_push(&selected, i);
            grouper_add(&grouper, group_of_site(site));
        }
    }
    size_t limit = reading_limit(reading, grouper.grouping.depth == 1 ? TEXT_ROWS : TEXT_STACKS);
    struct listing listing = listing_rank(&grouper, request->measure, limit);
    listing.filtered = reading->filter || request->only;
    SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
    if (request->as_tree) {
        struct tree_options options = choose_tree(reading, request, &listing.matched);
        site_tree_build(&roles, &selected, &options, &tree);
        listing.tree = &tree;
    }
    if (reading->json)
        recording_json_top(reading_json(reading), recording, &listing);
    else
        top_text_print(reading_page(reading), &listing);
    reading_write(reading);
}

/* Their "peak" is what they held when the heap had its peak. */
static void replace_sites(struct recording *recording, struct site_vector *others)
{
    site_vector_deinit(&recording->sites);
    recording->sites = *others;
    *others = (struct site_vector){0};
    recording->leaks.count = recording->sample_bytes = recording->usage.is_counted = 0;
    recording->peak = recording->inherited = (struct amount){0};
    VECTOR_EACH (site, &recording->sites)
        amount_add(&recording->peak, site->peak);
}

static void answer(struct reading *reading, const struct top_request *request)
{
    struct recording *recording = reading->recording;
    if (request->instead) {
        replace_sites(recording, request->instead == TOP_POOLS    ? &recording->pool_sites
                                 : request->instead == TOP_COPIES ? &recording->copy_sites
                                                                  : &recording->mapping_sites);
        reading->style.path = NULL; /* the next commands are about the heap */
    }
    reading_bind_filter(reading, SITE_FIELDS);
    print_top(reading, request);
}

static struct error *follow(struct reading *reading, const struct top_request *request,
                            bool refreshes)
{
    if (refreshes && reading->grouping.grain == GRAIN_STACK && !reading->grouping.depth &&
        !request->as_tree)
        reading->grouping.grain = GRAIN_LINE; /* a table fits on the screen */
    do {
        struct error *error = live_record(reading->live, false, &reading->recording);
        if (error)
            return error;
        reading_apply_choices(reading);
        if (refreshes)
            fputs(CLEAR_SCREEN, stdout);
        answer(reading, request);
        fflush(stdout);
        if (reading->matcher)
            matcher_destroy(TAKE(reading->matcher));
        recording_destroy(TAKE(reading->recording));
    } while (refreshes && sleep(1) == 0 && live_is_running(reading->live));
    return NULL;
}

static struct error *check_request(const struct reading *reading, const struct top_request *request)
{
    const struct recording *recording = reading->recording;
    if (recording && request->instead == TOP_COPIES && !recording->copy_sites.count)
        return error_new("%s has no copies: 'dowse usage --copies -- PROGRAM' records them",
                         reading->file);
    if (recording && (request->measure >= MEASURE_READ || request->only) &&
        !recording->usage.is_counted)
        return error_new("%s has no reads and writes: 'dowse usage -- PROGRAM' records them",
                         reading->file);
    return NULL;
}

static int top_main(int argc, char **argv)
{
    static const char *const measures[] = {
        "peak",    "total",    "end", "maximum", "allocations", "short-lived", "lifetime", "read",
        "written", "accessed", "lag", "use",     "drag",        "void",        NULL};
    static const char *const classes[] = {"all", "short-lived", "zero-access", "low-access", NULL};
    SCOPED(reading_deinit)
    struct reading reading = {.command = &top_command, .takes_processes = true};
    struct top_request request = {.measure = MEASURE_PEAK, .least_percent = -1};
    bool has_measure = false, is_once = false;
    const struct cli_option options[] = {
        {"--sort MEASURE",
         "peak (the default), total, end or maximum bytes; allocations, short-lived or lifetime. "
         "After 'dowse usage' also read, written or accessed bytes, and lag, use, drag or void",
         .flag = &has_measure, .choice = &request.measure, .choices = measures},
        {"--only CLASS", "After 'dowse usage': short-lived, zero-access or low-access sites",
         .choice = &request.only, .choices = classes},
        {"--tree",
         "Show each site with its callers beneath it; --depth and --limit then bound the levels "
         "and the branches",
         .flag = &request.as_tree},
        {"--threshold PERCENT", "Leave smaller nodes out of the tree (default 2, for text)",
         .percent = &request.least_percent, .most = 100, .example = "0.5"},
        {"--copies", "List who copies how much, after 'dowse usage --copies', instead",
         .choice = &request.instead, .chosen = TOP_COPIES},
        {"--mappings", "List the program's own calls of mmap, mremap and brk instead",
         .choice = &request.instead, .chosen = TOP_MAPPINGS},
        {"--pools", "List what its pools gave out, as dowse.h reports it, instead",
         .choice = &request.instead, .chosen = TOP_POOLS},
        {"--once", "Do not refresh", .flag = &is_once},
        reading_by_option(&reading, NULL),
        reading_depth_option(&reading, NULL),
        reading_where_option(&reading, NULL),
        reading_limit_option(&reading, NULL),
        {0}};
    reading_parse(&reading, argc, argv, options);
    struct error *error = reading_open(&reading, argc, argv);
    if (error || (error = check_request(&reading, &request)))
        return cli_finish(error);
    if (!has_measure && request.instead == TOP_COPIES)
        request.measure = MEASURE_TOTAL;
    else if (!has_measure && (reading.live || request.instead))
        request.measure = reading.live ? MEASURE_END : MEASURE_MAXIMUM;
    if (reading.live)
        return cli_finish(
            follow(&reading, &request, !is_once && !reading.json && isatty(STDOUT_FILENO)));
    answer(&reading, &request);
    return 0;
}

const struct command top_command = {
    .name = "top",
    .summary = "List the sites that allocate the most",
    .help = "Usage: dowse top FILE|PID [OPTIONS]\n\n"
            "Lists where memory was allocated, the largest first. For a process under\n"
            "'dowse run' it lists what is live now, without stopping it, and on a terminal it\n"
            "refreshes each second.\n",
    .notes = "A filter can test site, module, thread, and a site's total bytes and blocks.\n",
    .examples = "  dowse top server.dowse --tree\n"
                "  dowse top server.dowse --by line --sort allocations\n"
                "  dowse top server.dowse --where 'module = libxml2 and bytes > 1m' --json\n",
    .main = top_main,
};
