/* --tool=massif */
#include "cli/valgrind/tool.h"
#include "formats/export/export.h"

struct massif_settings {
    const char *pattern;
};

// clang-format off
static const char *const harmless[] = {
    "--heap=yes", "--stacks=no", "--pages-as-heap=no", "--time-unit=ms", "--heap-admin",
    "--threshold", "--peak-inaccuracy", "--detailed-freq", "--max-snapshots", NULL,
};
// clang-format on

static const struct cli_option *massif_flags(struct valgrind_options *options)
{
    struct massif_settings *own = options->own;
    own->pattern = "massif.out.%p";
    const struct cli_option table[] = {
        {"--massif-out-file=FILE", "Massif: where the profile goes", .text = &own->pattern},
        {"--depth=N", "Keep N frames", .count = &options->style.most_calls, .least = 1,
         .most = 500},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static struct error *massif_report(const struct valgrind_options *options,
                                   const struct valgrind_log *log)
{
    const struct massif_settings *own = options->own;
    valgrind_log_begin_closing(log);
    return valgrind_export(own->pattern, log->recording, massif_write);
}

const struct valgrind_tool massif_tool = {
    .name = "massif",
    .own_bytes = sizeof(struct massif_settings),
    .flags = massif_flags,
    .harmless = harmless,
    .report = massif_report,
};
