#include "cli/valgrind/reports.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "report/findings/uninitialised_report.h"

struct error *valgrind_reports_open(struct valgrind_reports *reports)
{
    const struct valgrind_options *options = &reports->options;
    uint32_t sequence = 0;
    reports->input_fd =
        options->entries == ENTRIES_ASKED ? fcntl((int)options->input_fd, F_DUPFD_CLOEXEC, 3) : -1;
    struct error *error = valgrind_sink_open(&reports->log, &options->log, &sequence);
    if (!error && options->writes_xml)
        error = valgrind_sink_open(&reports->xml, &options->xml, &sequence);
    return error;
}

void valgrind_reports_fail(struct valgrind_reports *reports, struct error *error)
{
    if (reports->has_failed)
        error_destroy(error);
    else
        reports->has_failed = cli_finish(error) != 0;
}

static struct reported_process *process_of(struct valgrind_reports *reports, uint32_t pid)
{
    struct reported_process **process =
        reported_process_vector_intern(&reports->processes, &reports->by_pid, pid, 0, NULL);
    if (!*process)
        *process = NEW(struct reported_process);
    return *process;
}

/* Two documents in one stream would be none, so there the first process's takes all findings. Those
 * that come after its end go to the text. */
struct valgrind_report valgrind_report_begin(struct valgrind_reports *reports,
                                             const struct recording *recording)
{
    uint32_t pid = recording->process.pid;
    const struct reported_process *own = process_of(reports, pid);
    const struct valgrind_style *style = own->has_own_style ? &own->style : &reports->options.style;
    struct reported_process *owner =
        process_of(reports, reports->xml.pattern ? pid : reports->first_pid);
    struct valgrind_report report = {reports,
                                     process_of(reports, pid),
                                     {.recording = recording, .style = style},
                                     {NULL, recording, style, .counts = &owner->counts}};
    if (report.process->is_silent || report.process->has_closed)
        return report;
    valgrind_reports_fail(reports, valgrind_sink_begin(&reports->log, pid, false, &report.log.out));
    if (owner->has_document)
        valgrind_reports_fail(reports,
                              valgrind_sink_begin(&reports->xml, pid, false, &report.xml.out));
    return report;
}

void valgrind_report_end(struct valgrind_report *report)
{
    struct valgrind_reports *reports = report->reports;
    valgrind_reports_fail(reports, valgrind_sink_end(&reports->log, TAKE(report->log.out)));
    valgrind_reports_fail(reports, valgrind_sink_end(&reports->xml, TAKE(report->xml.out)));
}

/* After an exec, a file that has no finding yet starts again, as it always does under Valgrind. */
static void open_document(struct valgrind_reports *reports, const struct recording *recording)
{
    const struct valgrind_options *options = &reports->options;
    const struct check_options *check = &options->recorder.options.check;
    uint32_t pid = recording->process.pid;
    struct reported_process *process = process_of(reports, pid);
    if (reports->xml.pattern ? process->counts.count
                             : process->has_document || pid != reports->first_pid)
        return;
    struct valgrind_xml xml = {.recording = recording};
    valgrind_reports_fail(reports, valgrind_sink_begin(&reports->xml, pid, true, &xml.out));
    if (!xml.out)
        return;
    process->has_document = true;
    SCOPED(text_vector_deinit) struct text_vector notes = {0};
    if (!check->finds_uninitialised)
        text_vector_push(&notes, UNINITIALISED_LEFT_OUT);
    valgrind_xml_open(&xml, &(struct valgrind_opening){options->tool->name, options->xml_comment,
                                                       &options->flags, &notes,
                                                       check->descriptors != DESCRIPTORS_UNTRACKED,
                                                       options->xml_has_summaries});
    valgrind_reports_fail(reports, valgrind_sink_end(&reports->xml, xml.out));
}

void valgrind_reports_start(void *context, const struct recording *recording, bool is_fork)
{
    struct valgrind_reports *reports = context;
    const struct valgrind_options *options = &reports->options;
    if (!reports->first_pid)
        reports->first_pid = recording->process.pid;
    struct reported_process *process = process_of(reports, recording->process.pid);
    if (is_fork || process->has_closed) { /* an earlier process may have had its ID */
        u32_vector_deinit(&process->error_numbers);
        u64_vector_deinit(&process->counts);
        *process = (struct reported_process){0};
    }
    if (is_fork) {
        const struct reported_process *parent = process_of(reports, recording->process.parent_pid);
        process->has_own_style = parent->has_own_style;
        process->style = parent->style;
    }
    process->is_silent = is_fork && options->silences_forks;
    if (options->writes_xml && !process->is_silent)
        open_document(reports, recording);
    SCOPED(valgrind_report_end)
    struct valgrind_report report = valgrind_report_begin(reports, recording);
    if (report.log.out && !options->writes_xml && (!is_fork || reports->log.pattern))
        valgrind_log_greeting(&report.log, options->log.pattern);
}

static bool read_answer(int fd, char *out)
{
    *out = '\n';
    char byte;
    for (size_t count = 0; TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1; count++) {
        if (byte == '\n')
            return true;
        *out = count ? '?' : byte;
    }
    return false;
}

static bool wants_entry(struct valgrind_report *report)
{
    enum entry_wish wish = report->reports->options.entries;
    if (wish != ENTRIES_ASKED || report->xml.out)
        return wish != ENTRIES_NONE;
    for (char answer; !report->process->is_past_asking;) {
        valgrind_log_blank(&report->log);
        valgrind_log_prefix(&report->log, '=');
        fputs("---- Print suppression ? --- [Return/N/n/Y/y/C/c] ---- ", report->log.out);
        fflush(report->log.out);
        if (!read_answer(report->reports->input_fd, &answer) || answer == 'c' || answer == 'C')
            report->process->is_past_asking = true;
        else if (answer && strchr("yYnN\n", answer))
            return answer == 'y' || answer == 'Y';
    }
    return false;
}

/* NULL if none is wanted. The caller frees it. */
static char *make_entry(struct valgrind_report *report, const struct valgrind_finding *finding)
{
    if (!finding->entry.kind || !wants_entry(report))
        return NULL;
    char *text = NULL;
    size_t bytes;
    SCOPED(entry_writer_deinit) struct entry_writer writer = {.out = open_memstream(&text, &bytes)};
    if (writer.out) {
        entry_writer_add(&writer, report->log.recording, finding->entry);
        fclose(writer.out);
    }
    return text;
}

uint32_t valgrind_report_finding(struct valgrind_report *report, struct valgrind_finding finding)
{
    uint32_t number = NO_INDEX;
    AUTO(free) char *entry = NULL;
    if (report->xml.out) {
        entry = make_entry(report, &finding);
        number = valgrind_xml_finding(&report->xml, &finding, entry);
    } else if (report->log.out) {
        if (finding.thread && finding.thread != (report->process->last_thread ?: 1))
            valgrind_log_line(&report->log, "Thread %u:", finding.thread);
        report->process->last_thread = finding.thread ?: report->process->last_thread;
        valgrind_log_finding(&report->log, &finding);
        entry = make_entry(report, &finding);
        fputs(entry ?: "", report->log.out);
    }
    valgrind_finding_deinit(&finding);
    return number;
}

void valgrind_report_leaks(struct valgrind_report *report)
{
    const struct valgrind_style *style = report->log.style;
    SCOPED(group_vector_deinit)
    struct group_vector records = valgrind_list_leaks(report->log.recording, style);
    for (size_t i = 0; i < records.count; i++)
        if (valgrind_shows(style, records.items[i].kind))
            valgrind_report_finding(report, valgrind_describe_leak(&records, i, style));
}

void valgrind_report_close_xml(struct valgrind_report *report)
{
    struct valgrind_reports *reports = report->reports;
    if (!report->process->has_document || !report->xml.out)
        return;
    valgrind_xml_close(&report->xml);
    report->process->has_document = false;
    valgrind_reports_fail(reports, valgrind_sink_end(&reports->xml, TAKE(report->xml.out)));
    valgrind_sink_close(&reports->xml);
}

/* The error counts from here on, since no recording may keep it: an exec starts a new one. */
static void note_error(struct valgrind_report *report)
{
    struct valgrind_reports *reports = report->reports;
    int status = (int)reports->options.recorder.error_exitcode;
    reports->has_errors = true;
    reports->first_has_errors |= valgrind_report_is_first(report);
    reports->orders.has_failed = status != 0;
    if (!reports->options.exits_at_once)
        return;
    reports->failed_elsewhere += !valgrind_report_is_first(report) && !report->xml.out;
    if (report->log.out) {
        valgrind_log_blank(&report->log);
        valgrind_log_line(&report->log, "Exit program on first error (--exit-on-first-error=yes)");
    }
    if (report->process->has_document && report->xml.out)
        valgrind_xml_finish(&report->xml);
    valgrind_report_close_xml(report);
    report->process->has_closed = true;
    reports->orders.exit_status = status;
}

void valgrind_report_count(struct valgrind_report *report, uint64_t count)
{
    amount_add(&report->process->other_errors, (struct amount){count, count});
    if (count)
        note_error(report);
}

void valgrind_reports_error(void *reports, const struct recording *recording)
{
    SCOPED(valgrind_report_end)
    struct valgrind_report report = valgrind_report_begin(reports, recording);
    struct valgrind_finding finding =
        valgrind_describe_error(recording, recording->errors.items, report.log.style);
    u32_vector_push(&report.process->error_numbers, valgrind_report_finding(&report, finding));
    note_error(&report);
}
