/* --tool=massif */
#include "formats/export/massif.h"

#include "cli/valgrind/tool.h"
#include "recording/output.h"

enum {
    /* A stack is kept so much deeper than it is shown, for the frames of allocators. */
    SPARE_FRAMES = 50
};

struct massif_settings {
    const char *pattern;
    struct massif_style style;
};

static void take_flag(void *flags, struct cli_value value)
{
    buffer_format(flags, "%s%s=%s", ((struct buffer *)flags)->count ? " " : "", value.option,
                  value.text);
}

static const struct cli_option *massif_flags(struct valgrind_options *options)
{
    static const char *const units[] = {"i", "ms", "B", NULL};
    struct massif_settings *own = options->own;
    struct massif_style *style = &own->style;
    struct massif_options *probe = &style->options;
    own->pattern = "massif.out.%p";
    style->depth = 30;
    style->threshold_percent = 1;
    *probe = (struct massif_options){MASSIF_INSTRUCTIONS, .counts_heap = true,
                                     .admin_bytes = 8,    .detailed_every = 10,
                                     .most_moments = 100, .peak_margin_percent = 1};
    struct cli_option table[] = {
        {"--massif-out-file=FILE", "Massif: where the profile goes", .text = &own->pattern},
        {"--time-unit=UNIT",
         "i for instructions (the default), ms, or B for bytes that come and go",
         .choice = &probe->unit, .choices = units},
        {"--heap=no", "Leave out the heap", .yes_or_no = &probe->counts_heap},
        {"--heap-admin=N", "Add N bytes for each block", .count = &probe->admin_bytes,
         .most = 1024},
        {"--stacks=yes", "Add the stacks", .yes_or_no = &probe->counts_stacks},
        {"--pages-as-heap=yes", "Count mapped pages in place of blocks",
         .yes_or_no = &probe->counts_pages},
        {"--depth=N", "Show N callers", .count = &style->depth, .least = 1, .most = 200},
        {"--alloc-fn=NAME", "Charge its blocks to its callers", .list = &style->allocators},
        {"--ignore-fn=NAME", "Leave out the blocks that it allocates", .list = &style->ignored},
        {"--threshold=PERCENT", "Add up the places that have less",
         .percent = &style->threshold_percent, .most = 100, .example = "0.5"},
        {"--peak-inaccuracy=PERCENT", "Note a new peak only if it is so much higher",
         .percent = &probe->peak_margin_percent, .most = 1000000, .example = "0.5"},
        {"--detailed-freq=N", "Give every Nth snapshot a tree", .count = &probe->detailed_every,
         .least = 1, .most = 1000000},
        {"--max-snapshots=N", "Keep fewer than N snapshots", .count = &probe->most_moments,
         .least = 10, .most = MASSIF_MOMENTS_MAX},
        {0}};
    for (struct cli_option *row = table; row->spelling; row++) {
        row->take = take_flag;
        row->into = &style->flags;
    }
    return valgrind_keep_flags(options, table, sizeof table);
}

static void massif_settle(struct valgrind_options *options)
{
    struct massif_style *style = &((struct massif_settings *)options->own)->style;
    struct run_options *run = &options->recorder.options;
    if (style->options.counts_pages && style->options.counts_stacks)
        cli_usage_error(&valgrind_command, "--pages-as-heap=yes cannot go with --stacks=yes. Give "
                                           "each in a run of its own");
    style->options.counts_pages &= style->options.counts_heap;
    style->options.ignores_some = style->ignored.count > 0;
    run->depth_limit = style->depth + SPARE_FRAMES;
    run->massif = style;
    style->frames = &options->style;
    style->options.room_step_bytes = max_u64(run->check.alignment, 16);
}

static struct error *massif_report(const struct valgrind_options *options,
                                   const struct valgrind_log *log)
{
    const struct massif_settings *own = options->own;
    valgrind_log_begin_closing(log);
    AUTO(free) char *path = NULL;
    AUTO(output_destroy) struct output *output = NULL;
    struct error *error =
        valgrind_name_file(own->pattern, log->recording, &path) ?: output_open(path, &output);
    if (error)
        return error;
    massif_write_course(output_stream(output), log->recording, &own->style);
    return output_commit(output);
}

const struct valgrind_tool massif_tool = {
    .name = "massif",
    .probe = "massif",
    .own_bytes = sizeof(struct massif_settings),
    .flags = massif_flags,
    .settle = massif_settle,
    .report = massif_report,
};
