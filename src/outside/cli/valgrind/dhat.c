/* --tool=dhat */
#include "analysis/sites/totals.h"
#include "cli/valgrind/tool.h"
#include "formats/export/export.h"
#include "report/text.h"

struct dhat_settings {
    const char *pattern;
};

static const char *const harmless[] = {"--mode=heap", NULL};

static const struct cli_option *dhat_flags(struct valgrind_options *options)
{
    struct dhat_settings *own = options->own;
    own->pattern = "dhat.out.%p";
    const struct cli_option table[] = {
        {"--dhat-out-file=FILE", "DHAT: where the profile goes", .text = &own->pattern}, {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static struct error *dhat_report(const struct valgrind_options *options,
                                 const struct valgrind_log *log)
{
    const struct dhat_settings *own = options->own;
    const struct recording *recording = log->recording;
    if (valgrind_log_begin_closing(log) && recording->usage.is_counted) {
        struct totals totals = totals_of(recording);
        valgrind_log_amount(log, "Total:    ", totals.total);
        valgrind_log_amount(log, "At t-gmax:", recording->peak);
        valgrind_log_amount(log, "At t-end: ", totals.end);
        valgrind_log_line(log, "Reads:     %s bytes", text_count(totals.usage.read_bytes).text);
        valgrind_log_line(log, "Writes:    %s bytes", text_count(totals.usage.written_bytes).text);
    }
    return valgrind_export(own->pattern, recording, dhat_write);
}

const struct valgrind_tool dhat_tool = {
    .name = "dhat",
    .probe = "usage",
    .own_bytes = sizeof(struct dhat_settings),
    .flags = dhat_flags,
    .harmless = harmless,
    .report = dhat_report,
};
