/* dowse leaks */
#include <string.h>

#include "cli/reading.h"
#include "report/leaks_text.h"
#include "report/recording_json.h"

enum {
    OPTION_SORT = OPTION_FIRST_FREE,
    OPTION_KINDS
};

enum {
    TEXT_RECORDS = 20,
    ALL_KINDS = (1 << LEAK_KIND_COUNT) - 1,
    LOST_KINDS = ALL_KINDS & ~(1 << LEAK_REACHABLE)
};

extern const struct command leaks_command;

static unsigned parse_kinds(char *list)
{
    if (strcmp(list, "all") == 0)
        return ALL_KINDS;
    unsigned kinds = 0;
    while (list)
        kinds |= 1U << cli_choice(&leaks_command, "--kinds", strsep(&list, ","), leak_kind_names);
    return kinds;
}

/* @kinds is 0 if the user chose none. */
static void print_leaks(const struct reading *reading, enum measure measure, unsigned kinds)
{
    const struct recording *recording = reading->recording;
    bool filters_kinds = reading->filter && (reading->filter->fields & FIELD_BIT(FIELD_LEAK));
    unsigned wanted = kinds ? kinds : reading->json || filters_kinds ? ALL_KINDS : LOST_KINDS;
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, reading->style.all_frames);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &roles, .grouping = reading_grouping(reading)};
    VECTOR_EACH (leak, &recording->leaks)
        if ((wanted >> leak->kind & 1) &&
            reading_selects(reading, leak->site, leak->amount, leak->kind))
            grouper_add(&grouper, group_of_leak(recording, leak));
    struct listing listing = listing_rank(&grouper, measure, reading_limit(reading, TEXT_RECORDS));
    listing.filtered = reading->filter || kinds;
    if (reading->json)
        recording_json_leaks(stdout, recording, &listing);
    else
        leaks_text_print(stdout, recording, &listing, &reading->style);
}

static int leaks_main(int argc, char **argv)
{
    static const struct option options[] = {READING_OPTIONS,
                                            LISTING_OPTIONS,
                                            {"sort", required_argument, NULL, OPTION_SORT},
                                            {"kinds", required_argument, NULL, OPTION_KINDS},
                                            {0}};
    static const char *const measures[] = {"bytes", "blocks", NULL};
    SCOPED(reading_deinit) struct reading reading = {.command = &leaks_command};
    bool by_blocks = false;
    unsigned kinds = 0;
    for (int option; (option = reading_next_option(&reading, argc, argv, options)) != -1;) {
        if (option == OPTION_SORT)
            by_blocks = cli_choice(&leaks_command, "--sort", optarg, measures);
        else
            kinds |= parse_kinds(optarg);
    }
    struct error *error = reading_open(&reading, argc, argv);
    if (error)
        return cli_finish(error);
    reading_bind_filter(&reading, SITE_FIELDS | FIELD_BIT(FIELD_LEAK));
    print_leaks(&reading, by_blocks ? MEASURE_END_BLOCKS : MEASURE_END, kinds);
    return 0;
}

const struct command leaks_command = {
    .name = "leaks",
    .summary = "List what was lost, and where it was allocated",
    .help =
        "Usage: dowse leaks FILE [OPTIONS]\n\n"
        "Lists the blocks that were live at the end, by kind and site, the largest first.\n\n"
        "  definite    No pointer to the block is left\n"
        "  indirect    Only lost blocks point to it; fix the definite leaks first\n"
        "  possible    It is reached only through a pointer into the middle of a block\n"
        "  reachable   The program could still have freed it\n\n"
        "  --kinds LIST     Some of those, with commas, or all; text leaves out reachable\n"
        "                   blocks unless they are asked for\n"
        "  --sort MEASURE   bytes (the default) or blocks\n" LISTING_HELP READING_HELP
        "\nA filter can test leak, site, module, thread, and a site's leaked bytes and blocks.\n"
        "\nExamples:\n"
        "  dowse leaks server.dowse\n"
        "  dowse leaks server.dowse --kinds reachable --by function\n"
        "  dowse leaks server.dowse --where 'leak = definite and site ~ ^parse_' --json\n",
    .main = leaks_main,
};
