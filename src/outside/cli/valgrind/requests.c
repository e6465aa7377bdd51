#include "cli/valgrind/requests.h"

#include <errno.h>
#include <string.h>

#include "cli/valgrind/dynamic.h"
#include "report/findings/requests_text.h"
#include "report/text.h"

void valgrind_requests_message(void *reports, const struct client_message *message)
{
    SCOPED(valgrind_report_end)
    struct valgrind_report report = valgrind_report_begin(reports, message->recording);
    const struct valgrind_part stack = {.stack = message->stack};
    if (report.xml.out && !message->is_bare) {
        int length = (int)strlen(message->text) - ends_with(message->text, "\n");
        AUTO(free) char *text = memory_format("%.*s", length, message->text);
        valgrind_xml_message(&report.xml, message->thread, text, &stack);
    } else if (report.log.out) {
        requests_text_write_lines(report.log.out, message,
                                  valgrind_log_prefix_of(&report.log, '*').text);
        valgrind_log_stack(&report.log, &stack);
    }
}

uint64_t valgrind_requests_leaks(void *reports, const struct leak_inquiry *inquiry)
{
    SCOPED(valgrind_report_end)
    struct valgrind_report report = valgrind_report_begin(reports, inquiry->recording);
    struct valgrind_style style = *report.log.style;
    style.leak_check = inquiry->is_quick ? LEAK_CHECK_SUMMARY : LEAK_CHECK_FULL;
    if (inquiry->is_of_monitor) {
        style.shown_kinds = inquiry->shown_kinds;
        style.failing_kinds = 0;
    }
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(inquiry->recording);
    report.log.style = &style;
    report.log.doubts = (struct valgrind_doubts){.gaps = &gaps};
    if (report.log.out)
        valgrind_log_warnings(&report.log);

    SCOPED(leak_change_vector_deinit)
    struct leak_change_vector changes = leak_changes_list(inquiry, valgrind_leak_grouping(&style));
    uint64_t error_count = 0;
    for (size_t i = leak_changes_first_shown(&changes, inquiry); i < changes.count; i++) {
        enum leak_kind kind = changes.items[i].record.kind;
        if (!leak_change_is_wanted(&changes.items[i], inquiry->delta))
            continue;
        error_count += style.failing_kinds >> kind & 1;
        if (valgrind_shows(&style, kind))
            valgrind_report_finding(&report,
                                    valgrind_describe_change(&changes, i, inquiry->delta, &style));
    }
    struct totals earlier = leak_changes_earlier_totals(inquiry);
    if (report.log.out && !report.xml.out)
        valgrind_log_leak_summary(&report.log, inquiry->delta == LEAK_DELTA_ANY ? NULL : &earlier);
    valgrind_report_count(&report, error_count);
    return error_count;
}

/* The flags are read into the options of the whole run, so the process's own stand in meanwhile. */
bool valgrind_requests_option(void *context, struct option_change *change)
{
    struct valgrind_reports *reports = context;
    struct valgrind_options *options = &reports->options;
    struct run_options *run = &options->recorder.options;
    SCOPED(valgrind_report_end)
    struct valgrind_report report = valgrind_report_begin(reports, change->recording);
    const struct valgrind_style first_style = options->style;
    const struct check_options first_check = run->check;
    options->style = *report.log.style;
    run->check = change->check;
    AUTO(error_destroy) struct error *error = valgrind_change_flag(options, change->text);
    report.process->style = options->style;
    report.process->has_own_style = true;
    change->check = run->check;
    options->style = first_style;
    run->check = first_check;

    SCOPED(buffer_deinit) struct buffer text = {0};
    if (error && report.log.out) {
        text_append_safe(&text, error->message);
        valgrind_log_line(&report.log, "%s", buffer_text(&text));
    }
    return !error || error->code != ENOTSUP;
}
