#include "cli/valgrind/closing.h"

#include <inttypes.h>

#include "analysis/sites/totals.h"
#include "report/text.h"

static struct amount count_errors(const struct valgrind_report *report)
{
    struct amount errors = valgrind_count_errors(report->log.recording, report->log.style);
    amount_add(&errors, report->process->other_errors);
    return errors;
}

static struct amount count_with_doubts(const struct valgrind_report *report)
{
    struct amount errors = count_errors(report);
    size_t doubts = valgrind_count_doubts(report->log.doubts);
    amount_add(&errors, (struct amount){doubts, doubts});
    return errors;
}

/* A hidden loss record counts if it would have been an error. */
static struct amount count_suppressed(const struct valgrind_report *report)
{
    struct recording hidden = *report->log.recording;
    struct totals totals = totals_of(&hidden);
    hidden.leaks = hidden.suppressed_leaks;
    hidden.errors.count = 0;
    uint64_t records = valgrind_count_errors(&hidden, report->log.style).blocks;
    struct amount count = {totals.suppressed_errors + records,
                           totals.suppressed_contexts + records};
    amount_add(&count, report->process->other_suppressed);
    return count;
}

static void print_error_summary(const struct valgrind_report *report)
{
    valgrind_log_error_summary(&report->log, count_with_doubts(report), count_suppressed(report));
}

/* The rarest error comes first. Of two that are as frequent, the later one does. */
static int compare_counts(const void *left, const void *right, void *context)
{
    const struct memory_error *errors = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return compare_u64(errors[a].count, errors[b].count) ?: compare_u64(b, a);
}

static bool list_errors(const struct valgrind_report *report)
{
    const struct valgrind_log *log = &report->log;
    const struct memory_error_vector *errors = &log->recording->errors;
    AUTO(free) uint32_t *order = NEW_ARRAY(uint32_t, errors->count);
    for (size_t i = 0; i < errors->count; i++)
        order[i] = i;
    qsort_r(order, errors->count, sizeof *order, compare_counts, errors->items);
    uint64_t contexts = count_errors(report).blocks;
    for (size_t i = 0; i < errors->count; i++) {
        const struct memory_error *error = &errors->items[order[i]];
        SCOPED(valgrind_finding_deinit)
        struct valgrind_finding finding =
            valgrind_describe_error(log->recording, error, log->style);
        valgrind_log_blank(log);
        valgrind_log_line(log, "%" PRIu64 " errors in context %zu of %" PRIu64 ":", error->count,
                          i + 1, contexts);
        valgrind_log_finding(log, &finding);
    }
    return contexts;
}

static bool list_suppressions(const struct valgrind_log *log)
{
    const struct recording *recording = log->recording;
    bool has_any = false;
    VECTOR_EACH (entry, &recording->suppressions) {
        if (!entry->errors && !entry->leaks.blocks)
            continue;
        if (!has_any)
            valgrind_log_marked(log, '-', "");
        has_any = true;
        SCOPED(buffer_deinit) struct buffer text = {0};
        text_format_safe(&text, "used_suppression: %6" PRIu64 " %s %s:%u", entry->errors ?: 1,
                         recording_text(recording, entry->name) ?: "",
                         recording_text(recording, entry->file) ?: "", entry->line + 1);
        if (entry->leaks.blocks)
            buffer_format(&text, " suppressed: %s bytes in %s blocks",
                          text_count(entry->leaks.bytes).text,
                          text_count(entry->leaks.blocks).text);
        valgrind_log_marked(log, '-', buffer_text(&text));
    }
    if (has_any)
        valgrind_log_blank(log);
    return has_any;
}

static void write_text(struct valgrind_report *report)
{
    const struct valgrind_options *options = &report->reports->options;
    const struct valgrind_log *log = &report->log;
    bool is_memcheck = options->tool == &memcheck_tool;
    bool is_wordy = valgrind_log_begin_closing(log);
    if (is_memcheck) {
        valgrind_log_heap_summary(log);
        valgrind_report_leaks(report);
        valgrind_log_leak_summary(log, NULL);
    }
    if (is_wordy && !log->style->shows_origins &&
        VECTOR_ANY(error, &log->recording->errors, error->kind == MEMORY_UNINITIALISED))
        valgrind_log_line(log,
                          "Use --track-origins=yes to see where uninitialised values come from");
    bool lists = options->lists_errors || log->style->verbosity > 1;
    if ((is_wordy || lists) && (is_memcheck || count_errors(report).blocks))
        print_error_summary(report);
    if (!lists)
        return;
    bool has_errors = list_errors(report), has_suppressions = list_suppressions(log);
    if (has_errors || has_suppressions)
        print_error_summary(report);
}

static void write_xml(struct valgrind_report *report)
{
    const struct recording *recording = report->log.recording;
    const struct u32_vector *numbers = &report->process->error_numbers;
    for (size_t i = 0; i < min_u64(recording->errors.count, numbers->count); i++)
        if (numbers->items[i] < report->xml.counts->count)
            report->xml.counts->items[numbers->items[i]] = recording->errors.items[i].count;
    if (report->log.out)
        valgrind_log_warnings(&report->log);
    valgrind_xml_doubts(&report->xml, report->log.doubts);
    if (report->process->has_document)
        valgrind_xml_finish(&report->xml);
    const struct valgrind_options *options = &report->reports->options;
    bool sums_up = options->xml_has_summaries && options->tool == &memcheck_tool &&
                   report->process->has_document;
    if (sums_up)
        valgrind_xml_heap_summary(&report->xml, valgrind_count_doubts(report->log.doubts));
    valgrind_report_leaks(report);
    struct valgrind_error_summary summary = {count_with_doubts(report), count_suppressed(report)};
    if (sums_up) {
        valgrind_xml_leak_summary(&report->xml);
        report->xml.summary = &summary;
    }
    valgrind_report_close_xml(report);
    report->xml.summary = NULL;
}

/* As in Valgrind, a process that becomes another program has no closing text, if there is no doubt.
 */
static void write_closing(struct valgrind_report *report)
{
    const struct valgrind_options *options = &report->reports->options;
    bool has_left = report->log.recording->process.ending == ENDING_EXEC;
    if (report->xml.out)
        write_xml(report);
    else if (has_left && !valgrind_count_doubts(report->log.doubts))
        return;
    else if (options->tool->report)
        valgrind_reports_fail(report->reports, options->tool->report(options, &report->log));
    else if (report->log.out)
        write_text(report);
}

/* Every exec that was meant to be followed, and was not, has an entry of its own. */
static unsigned waivers_of(const struct valgrind_style *style)
{
    return (style->leak_check == LEAK_CHECK_NO ? WAIVE_LEAKS : WAIVE_NOTHING) | WAIVE_EXEC;
}

/* Whether a descendant's gaps go in a report of its own. In a log that is quiet and shared, they
 * wait for the first process's, where many with one reason take one line. */
static bool tells_own_gaps(const struct valgrind_report *report)
{
    struct valgrind_reports *reports = report->reports;
    if (report->process->is_silent || report->log.recording->process.ending == ENDING_RUNNING)
        return false;
    if (reports->first_has_ended)
        return true;
    if (reports->options.writes_xml)
        return reports->xml.pattern;
    return report->log.style->verbosity > 0 || reports->log.pattern;
}

/* A runner that has already failed for a child's sake keeps its own status, as under Valgrind. */
int valgrind_closing_status(const struct valgrind_reports *reports, int own)
{
    const struct recorder *recorder = &reports->options.recorder;
    if (recorder_fails(recorder, reports->first_has_errors || (reports->has_errors && !own),
                       reports->has_gaps))
        return (int)recorder->error_exitcode;
    return own ?: reports->has_failed;
}

void valgrind_closing_take(void *context, const struct run_result *result)
{
    struct valgrind_reports *reports = context;
    const struct recording *recording = result->recording;
    const struct process_info *process = &recording->process;
    struct valgrind_report report = valgrind_report_begin(reports, recording);
    if (report.process->has_closed)
        return;
    bool goes_on = process->ending == ENDING_RUNNING && !result->is_first;
    bool has_errors = count_errors(&report).blocks || report.process->error_numbers.count;
    SCOPED(gaps_deinit) struct gaps own = {0};
    gaps_add_recording(!result->is_first && tells_own_gaps(&report) ? &own : &reports->untold,
                       recording, waivers_of(report.log.style));
    report.log.doubts = (struct valgrind_doubts){.gaps = &own};
    bool is_in_first_document = report.xml.out && !report.process->has_document;
    if (result->is_first)
        report.log.doubts = (struct valgrind_doubts){&reports->untold, reports->failed_elsewhere};
    else if ((has_errors && !is_in_first_document) || own.entries.count)
        reports->failed_elsewhere++;
    /* Those errors were made in a process whose recording is lost. */
    if (result->is_first && reports->has_errors && !has_errors && !report.xml.out)
        report.log.doubts.failed_elsewhere = max_u64(reports->failed_elsewhere, 1);
    reports->has_errors |= has_errors;
    reports->first_has_errors |= has_errors && result->is_first;
    reports->has_gaps |= own.entries.count || reports->untold.entries.count;
    if (!goes_on)
        write_closing(&report);
    valgrind_report_end(&report);
    report.process->has_closed = !goes_on;
    reports->first_has_ended |= result->is_first;

    const struct recorder *recorder = &reports->options.recorder;
    reports->orders.has_failed = recorder_fails(recorder, reports->has_errors, reports->has_gaps);
    if (process->ending == ENDING_EXIT && result->is_first)
        reports->orders.exit_status = valgrind_closing_status(reports, (int)process->ending_code);
    else if (process->ending == ENDING_EXIT && count_errors(&report).blocks)
        reports->orders.exit_status = (int)recorder->error_exitcode;
}
