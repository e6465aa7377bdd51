/* --tool=dhat */
#include "analysis/sites/totals.h"
#include "cli/valgrind/tool.h"
#include "formats/export/export.h"
#include "recording/output.h"
#include "report/text.h"

struct dhat_settings {
    const char *pattern;
    unsigned subject;
};

static const struct cli_option *dhat_flags(struct valgrind_options *options)
{
    struct dhat_settings *own = options->own;
    own->pattern = "dhat.out.%p";
    const struct cli_option table[] = {
        {"--dhat-out-file=FILE", "DHAT: where the profile goes", .text = &own->pattern},
        {"--mode=MODE", "heap (the default), copy or ad-hoc", .choice = &own->subject,
         .choices = dhat_modes},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

/* DHAT tells places apart by as many frames as it shows, and one of those is the allocator's or the
 * copying routine's. */
static void dhat_settle(struct valgrind_options *options)
{
    struct run_options *run = &options->recorder.options;
    run->usage_subject = ((const struct dhat_settings *)options->own)->subject;
    run->depth_limit =
        max_u64(options->style.most_calls - (run->usage_subject != USAGE_OF_EVENTS), 1);
}

static void write_summary(const struct valgrind_log *log, enum usage_subject subject)
{
    const struct recording *recording = log->recording;
    struct amount events = {0};
    VECTOR_EACH (site, &recording->copy_sites)
        amount_add(&events, site->total);
    if (subject == USAGE_OF_EVENTS) {
        valgrind_log_line(log, "Total:     %s units in %s events", text_count(events.bytes).text,
                          text_count(events.blocks).text);
    } else if (subject == USAGE_OF_COPIES) {
        valgrind_log_amount(log, "Total:    ", events);
    } else {
        struct totals totals = totals_of(recording);
        valgrind_log_amount(log, "Total:    ", totals.total);
        valgrind_log_amount(log, "At t-gmax:", recording->peak);
        valgrind_log_amount(log, "At t-end: ", totals.end);
        valgrind_log_line(log, "Reads:     %s bytes", text_count(totals.usage.read_bytes).text);
        valgrind_log_line(log, "Writes:    %s bytes", text_count(totals.usage.written_bytes).text);
    }
}

static struct error *dhat_report(const struct valgrind_options *options,
                                 const struct valgrind_log *log)
{
    const struct dhat_settings *own = options->own;
    if (valgrind_log_begin_closing(log) && log->recording->usage.is_counted)
        write_summary(log, own->subject);
    AUTO(free) char *path = NULL;
    AUTO(output_destroy) struct output *output = NULL;
    struct error *error =
        valgrind_name_file(own->pattern, log->recording, &path) ?: output_open(path, &output);
    if (error)
        return error;
    dhat_write_subject(output_stream(output), log->recording, own->subject, &options->style);
    return output_commit(output);
}

const struct valgrind_tool dhat_tool = {
    .name = "dhat",
    .probe = "usage",
    .own_bytes = sizeof(struct dhat_settings),
    .flags = dhat_flags,
    .settle = dhat_settle,
    .report = dhat_report,
};
