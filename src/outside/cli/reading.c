#include "cli/reading.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/merge/merge.h"
#include "capture/run/live.h"
#include "formats/load.h"
#include "recording/file.h"
#include "recording/output.h"

void reading_check_usage(const struct reading *reading, struct error *error)
{
    cli_check_usage(reading->command, error);
}

void reading_parse_filter(struct reading *reading, const char *text)
{
    reading_check_usage(reading, filter_parse(text, &reading->filter));
}

int reading_next_option(struct reading *reading, int argc, char **argv,
                        const struct option *options)
{
    static const char *const grains[] = {"stack", "function", "line", "module", NULL};
    const struct command *command = reading->command;
    for (;;) {
        int option = cli_next_option(command, argc, argv, "", options);
        switch (option) {
        case OPTION_JSON:
            reading->json = true;
            break;
        case OPTION_ALL_FRAMES:
            reading->style.all_frames = true;
            break;
        case OPTION_BY:
            reading->grouping.grain = cli_choice(command, "--by", optarg, grains);
            break;
        case OPTION_DEPTH:
            reading->grouping.depth = cli_number(command, "--depth", optarg, 1, INT32_MAX);
            break;
        case OPTION_WHERE:
            if (reading->filter)
                cli_usage_error(command, "give --where once, and join filters with 'and' or 'or'");
            reading_parse_filter(reading, optarg);
            break;
        case OPTION_PROCESS:
            reading->style.process = optarg;
            break;
        case OPTION_SNAPSHOT:
            reading->snapshot_option = optarg;
            break;
        case OPTION_LIMIT:
            reading->has_limit = true;
            reading->limit = strcmp(optarg, "all") == 0
                                 ? SIZE_MAX
                                 : cli_number(command, "--limit", optarg, 0, UINT32_MAX);
            break;
        default:
            return option;
        }
    }
}

static struct error *choose_snapshot(struct reading *reading, const char *choice)
{
    const struct snapshot_vector *snapshots = &reading->recording->snapshots;
    reading->snapshot = snapshots->count - 1;
    reading->chose_snapshot = choice;
    for (size_t i = snapshots->count; choice && i--;) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i + 1);
        uint32_t cause = snapshots->items[i].cause;
        if (strcmp(choice, number) == 0 || strcasecmp(choice, "last") == 0 ||
            (i == 0 && strcasecmp(choice, "first") == 0) ||
            (cause == SNAPSHOT_PEAK && strcasecmp(choice, "peak") == 0) ||
            (cause == SNAPSHOT_EXIT && strcasecmp(choice, "exit") == 0)) {
            reading->snapshot = i;
            return NULL;
        }
    }
    if (!choice)
        return NULL;
    return error_new("%s has no snapshot '%s': it has %zu%s", reading->file, choice,
                     snapshots->count, snapshots->count ? ", numbered from 1" : "");
}

static struct error *choose_census(struct reading *reading, const char *choice)
{
    const struct series *series = &reading->recording->series;
    size_t count = series->censuses.count, peak = 0;
    reading->chose_snapshot = choice;
    for (size_t i = 1; i < count; i++)
        peak = series_bytes(series, i) > series_bytes(series, peak) ? i : peak;
    reading->snapshot = !choice || strcasecmp(choice, "last") == 0 ? count - 1
                        : strcasecmp(choice, "first") == 0         ? 0
                        : strcasecmp(choice, "peak") == 0          ? peak
                        : cli_is_number(choice)                    ? strtoull(choice, NULL, 10) - 1
                                                                   : count;
    if (reading->snapshot < count)
        return NULL;
    return error_new("%s has no census '%s': it has %zu, numbered from 1", reading->file, choice,
                     count);
}

static struct error *choose_process(struct reading *reading, const char *which)
{
    uint32_t share;
    struct error *error = merge_find_share(reading->recording, which, &share);
    if (error)
        return error_context(error, "%s", reading->file);
    recording_destroy(TAKE(reading->recording));
    return recording_load_share(reading->file, share, &reading->recording);
}

struct error *reading_load(struct reading *reading, const char *operand)
{
    /* JSON runs to gigabytes, and stdio would write it a page at a time. */
    static char output_buffer[1 << 16];
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    const char *choice = reading->snapshot_option;
    char *file = reading->file = memory_string(operand), *mark = strrchr(file, '@');
    if (mark && !strchr(mark, '/') && access(file, F_OK) != 0) {
        *mark = '\0';
        if (access(file, F_OK) == 0)
            choice = mark + 1;
        else
            *mark = '@';
    }
    reading->operand = choice ? memory_format("%s@%s", file, choice) : memory_string(file);
    reading->style.path = reading->operand;
    reading->style.colour = cli_wants_colour(stdout);
    const char *name = reading->style.path;
    if (reading->takes_processes && *name && strlen(name) < 10 &&
        !name[strspn(name, "0123456789")] && access(name, F_OK) != 0)
        return live_open(atoi(name), &reading->live);
    struct error *error = load_recording_or_profile(file, &reading->recording);
    if (!error && reading->style.process)
        error = choose_process(reading, reading->style.process);
    if (error || !reading->recording->series.censuses.count)
        return error ? error : choose_snapshot(reading, choice);
    if (reading->takes_ghc_profiles)
        return choose_census(reading, choice);
    return error_new("%s is %s, which has only the sizes of bands over time. 'dowse %s' needs a "
                     "recording; 'dowse report', 'census' and 'diff' read this file",
                     file,
                     reading->recording->series.is_ghc_profile ? "a GHC heap profile"
                                                               : "from 'dowse watch'",
                     reading->command->name);
}

struct error *reading_check_output(const struct reading *reading, const char *path)
{
    struct stat input, output;
    if (stat(reading->file, &input) == 0 && stat(path, &output) == 0 && S_ISREG(input.st_mode) &&
        input.st_dev == output.st_dev && input.st_ino == output.st_ino)
        return error_new("%s is the file that is being read: name another output", path);
    return output_check(path);
}

struct error *reading_open(struct reading *reading, int argc, char **argv)
{
    if (optind == argc)
        cli_usage_error(reading->command, "name a recording; 'dowse run -- PROGRAM' makes one");
    if (optind + 1 < argc)
        cli_usage_error(reading->command, "takes one recording, and '%s' is a second",
                        argv[optind + 1]);
    return reading_load(reading, argv[optind]);
}

void reading_bind_filter(struct reading *reading, uint32_t answerable)
{
    if (reading->filter)
        reading_check_usage(reading, matcher_create(reading->filter, reading->recording, answerable,
                                                    &reading->matcher));
}

bool reading_selects(const struct reading *reading, uint32_t site, struct amount amount,
                     uint64_t kind)
{
    if (!reading->matcher)
        return true;
    struct subject subject = {
        .site = site,
        .values = {
            [FIELD_BYTES] = amount.bytes, [FIELD_BLOCKS] = amount.blocks, [FIELD_LEAK] = kind}};
    return matcher_accepts(reading->matcher, &subject);
}

struct grouping reading_grouping(const struct reading *reading)
{
    struct grouping grouping = reading->grouping;
    grouping.joins_look_alikes = !reading->json;
    if (!grouping.depth)
        grouping.depth = grouping.grain == GRAIN_STACK ? WHOLE_STACK : 1;
    return grouping;
}

size_t reading_limit(const struct reading *reading, size_t for_text)
{
    return reading->has_limit ? reading->limit : reading->json ? SIZE_MAX : for_text;
}

void reading_deinit(struct reading *reading)
{
    matcher_destroy_cleanup(&reading->matcher);
    filter_destroy_cleanup(&reading->filter);
    recording_destroy_cleanup(&reading->recording);
    live_destroy_cleanup(&reading->live);
    free(reading->file);
    free(reading->operand);
}
