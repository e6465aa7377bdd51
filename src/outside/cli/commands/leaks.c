/* dowse leaks */
#include <string.h>

#include "base/bits.h"
#include "capture/run/live.h"
#include "capture/snapshot/snapshot_recording.h"
#include "cli/inspecting.h"
#include "cli/recorder.h"
#include "formats/suppress/suppressor.h"
#include "report/findings/leaks_text.h"
#include "report/snapshot/snapshot_report.h"

enum {
    TEXT_RECORDS = 20,
    ALL_KINDS = (1 << LEAK_KIND_COUNT) - 1,
    LOST_KINDS = ALL_KINDS & ~(1 << LEAK_REACHABLE)
};

struct leaks_request {
    enum measure measure;
    unsigned kinds; /* 0 if the user chose none */
    struct suppressions *suppressions;
    bool restores, generates;
};

static void take_kinds(void *into, struct cli_value value)
{
    unsigned *kinds = into;
    if (strcmp(value.text, "all") == 0) {
        *kinds = ALL_KINDS;
        return;
    }
    for (char *rest = value.text; rest;) {
        value.text = strsep(&rest, ",");
        *kinds |= 1U << options_choice(value, leak_kind_names);
    }
}

static unsigned wanted_kinds(const struct reading *reading, unsigned kinds)
{
    bool filters_kinds = reading->filter && (reading->filter->fields & FIELD_BIT(FIELD_LEAK));
    return kinds ?: reading->json || filters_kinds ? ALL_KINDS : LOST_KINDS;
}

static void print_leaks(struct reading *reading, const struct leak_vector *leaks,
                        const struct leaks_request *request)
{
    const struct recording *recording = reading->recording;
    unsigned wanted = wanted_kinds(reading, request->kinds);
    SCOPED(entry_writer_deinit) struct entry_writer writer = {.out = stdout};
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, reading->style.all_frames);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &roles, .grouping = reading_grouping(reading)};
    VECTOR_EACH (leak, leaks) {
        if (leak->site == NO_INDEX || !(wanted >> leak->kind & 1) ||
            !reading_selects(reading, leak->site, leak->amount, leak->kind))
            continue;
        if (request->generates)
            entry_writer_add(&writer, recording, finding_of_leak(recording, leak));
        else
            grouper_add(&grouper, group_of_leak(recording, leak));
    }
    if (request->generates)
        return;
    struct listing listing =
        listing_rank(&grouper, request->measure, reading_limit(reading, TEXT_RECORDS));
    listing.filtered = reading->filter || request->kinds;
    if (reading->json)
        recording_json_leaks(reading_json(reading), recording, &listing);
    else
        leaks_text_print(reading_page(reading), &listing);
}

/* Blocks without stacks are listed by their sizes. */
static void print_untracked(struct reading *reading, unsigned kinds)
{
    const struct inspection *inspection = &reading->inspection;
    const uint64_t *selected = reading->selection.objects;
    uint32_t count = heap_graph_count(&inspection->snapshot->graph);
    AUTO(free) uint64_t *listed = bits_create(count);
    for (uint32_t object = 0; object < count; object++)
        if (kinds >> inspection->leak_kinds[object] & 1 &&
            (!selected || bits_has(selected, object)) &&
            snapshot_is_block(inspection->snapshot, object))
            bits_add(listed, object);
    SCOPED(census_deinit) struct census records = {{FIELD_LEAK, FIELD_SIZE}, .key_count = 2};
    census_add_objects(&records, inspection, listed);
    census_rank(&records);
    size_t limit = reading_limit(reading, TEXT_RECORDS);
    if (reading->json)
        snapshot_leaks_json(inspecting_json(reading), reading->recording, &records, limit);
    else
        snapshot_leaks_print(inspecting_page(reading), &records, limit);
}

static bool filters_objects(const struct reading *reading)
{
    return reading->filter && reading->filter->fields & ~(SITE_FIELDS | FIELD_BIT(FIELD_LEAK));
}

static void drop_suppressed(const struct recording *recording, struct leak_vector *leaks)
{
    SCOPED(map_deinit) struct map hidden = {0};
    VECTOR_EACH (leak, &recording->suppressed_leaks)
        map_intern(&hidden, leak->site, leak->kind, 0);
    VECTOR_KEEP(leak, leaks, map_find(&hidden, leak->site, leak->kind) == NO_INDEX);
}

static struct error *check_snapshot(struct reading *reading, const struct leaks_request *request)
{
    struct error *error = inspecting_open(reading, 0);
    if (error || (error = inspection_adopt_leaks(&reading->inspection)))
        return error;
    bool is_untracked = reading->inspection.snapshot->usable_sizes;
    if (is_untracked && (request->suppressions->entries.count || request->generates))
        return error_new("%s has no stacks, which suppressions need; start the program with "
                         "'dowse run'",
                         reading->file);
    suppressor_hide_leaks(request->suppressions, reading->recording);
    if (!is_untracked && !filters_objects(reading))
        reading_bind_filter(reading, SITE_FIELDS | FIELD_BIT(FIELD_LEAK));
    else if ((error = inspecting_select(reading, reading->filter, &reading->selection)))
        return error;
    if (is_untracked) {
        print_untracked(reading, wanted_kinds(reading, request->kinds));
        return NULL;
    }
    SCOPED(leak_vector_deinit) struct leak_vector leaks = {0};
    inspection_list_leaks(&reading->inspection, reading->selection.objects, &leaks);
    drop_suppressed(reading->recording, &leaks);
    if (!reading->json && !request->generates)
        snapshot_page_title(reading_page(reading), reading->snapshot);
    reading_write(reading);
    print_leaks(reading, &leaks, request);
    return NULL;
}

/* A mere question starts no era. */
static struct error *snapshot_if_live(struct reading *reading)
{
    struct live *live = reading->live;
    if (!live)
        return NULL;
    SCOPED(snapshot_source_deinit) struct snapshot_source source;
    return snapshot_source_copy(&source, live->watched->pid, &(struct source_options){0})
               ?: snapshot_recording_create(&source, &(struct snapshot_options){0}, &live->cache,
                                            &reading->recording);
}

static int leaks_main(int argc, char **argv)
{
    static const char *const measures[] = {"bytes", "blocks", NULL};
    SCOPED(reading_deinit) struct reading reading = {&leaks_command, .takes_processes = true};
    SCOPED(suppressions_deinit) struct suppressions suppressions = {0};
    struct leaks_request request = {.suppressions = &suppressions};
    unsigned sort = 0;
    const struct cli_option options[] = {
        {"--kinds LIST",
         "Some of those, with commas, or all; text leaves out reachable blocks unless they are "
         "asked for",
         .take = take_kinds, .into = &request.kinds},
        {"--sort MEASURE", "bytes (the default) or blocks", .choice = &sort, .choices = measures},
        {"--suppressions FILE",
         "Hide what Valgrind's or LeakSanitizer's entries match; may be repeated",
         .take = recorder_take_suppressions, .into = &suppressions},
        {"--no-suppressions", "Bring back what the suppressions of the run hid",
         .flag = &request.restores},
        {"--gen-suppressions", "Print entries that would hide the leaks, in place of the leaks",
         .flag = &request.generates},
        reading_by_option(&reading, NULL),
        reading_depth_option(&reading, NULL),
        reading_where_option(&reading, NULL),
        reading_limit_option(&reading, NULL),
        reading_snapshot_option(&reading),
        {0}};
    reading_parse(&reading, argc, argv, options);
    request.measure = sort == 0 ? MEASURE_END : MEASURE_END_BLOCKS;
    if (request.generates && reading.json)
        cli_usage_error(&leaks_command, "--gen-suppressions prints entries, and not JSON");
    struct error *error = reading_open(&reading, argc, argv) ?: snapshot_if_live(&reading);
    if (error)
        return cli_finish(error);
    struct recording *recording = reading.recording;
    if (recording->snapshots.count &&
        (reading.chose_snapshot || !recording->leaks_checked || filters_objects(&reading)))
        return reading_finish(&reading, check_snapshot(&reading, &request));
    if (request.generates && !recording->leaks_checked)
        return cli_finish(error_new("%s has no leak check", reading.file));
    if (request.restores)
        suppressor_restore_leaks(recording);
    suppressor_hide_leaks(&suppressions, recording);
    reading_bind_filter(&reading, SITE_FIELDS | FIELD_BIT(FIELD_LEAK));
    print_leaks(&reading, &recording->leaks, &request);
    return reading_finish(&reading, NULL);
}

const struct command leaks_command = {
    .name = "leaks",
    .summary = "List what was lost, and where it was allocated",
    .help =
        "Usage: dowse leaks FILE|PID [OPTIONS]\n\n"
        "Lists the blocks that were live at the end or in a snapshot, by kind and site, the\n"
        "largest first. Given the ID of a process that dowse records, or of that dowse, it checks\n"
        "now, which pauses the process as a snapshot does.\n\n"
        "  definite    No pointer to the block is left\n"
        "  indirect    Only lost blocks point to it; fix the definite leaks first\n"
        "  possible    It is reached only through a pointer into its middle, or a leftover word\n"
        "  reachable   The program could still have freed it\n",
    .notes = "A filter can test leak, site, module, thread, and a site's leaked bytes and blocks.\n"
             "In a snapshot it can test each block, with the fields of 'dowse why'.\n",
    .examples =
        "  dowse leaks server.dowse\n"
        "  dowse leaks server.dowse --kinds reachable --by function\n"
        "  dowse leaks server.dowse --gen-suppressions --where 'module ~ libssl' >ssl.supp\n"
        "  dowse leaks server.dowse --where 'leak = definite and site ~ ^parse_' --json\n",
    .main = leaks_main,
};
