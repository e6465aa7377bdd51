#include "cli/valgrind/descriptors.h"

#include "capture/run/descriptors.h"
#include "formats/suppress/suppressor.h"
#include "report/text.h"

static struct buffer *add_sentence(struct valgrind_finding *finding, uint32_t stack)
{
    finding->parts[finding->part_count].stack = stack;
    return &finding->parts[finding->part_count++].text;
}

static void describe_misuse(struct valgrind_finding *finding, const struct descriptor_news *news)
{
    int fd = news->raw.fd;
    struct buffer *text = add_sentence(finding, news->stack);
    buffer_format(text, "File descriptor %d", fd);
    if (news->raw.event == DESCRIPTOR_MISUSED)
        buffer_format(text, " %s",
                      fd < 0                 ? "Invalid file descriptor"
                      : news->raw.was_closed ? "was closed already"
                                             : "was never created");
    else if (*news->name)
        text_format_safe(text, ": %s is already closed", news->name);
    else
        buffer_format(text, ": file descriptor %d is already closed", fd);
    if (!stack_is_end(news->closed_stack))
        buffer_format(add_sentence(finding, news->closed_stack), "Previously closed");
    if (!stack_is_end(news->opened_stack))
        buffer_format(add_sentence(finding, news->opened_stack), "Originally opened");
}

static void describe_open(struct valgrind_finding *finding, const struct descriptor_news *news,
                          bool is_xml)
{
    struct buffer *text = add_sentence(finding, news->stack);
    if (news->raw.is_socket)
        text_format_safe(text, "Open %s", news->name);
    else
        text_format_safe(text, "Open file descriptor %d%s%s", news->raw.fd,
                         *news->name ? ": "
                         : is_xml    ? ""
                                     : ":",
                         news->name);
    if (news->raw.is_inherited && !is_xml)
        buffer_format(add_sentence(finding, STACK_COMPLETE), "  <inherited from parent>");
}

static void print_census(const struct valgrind_report *report, const struct descriptor_section *raw)
{
    bool lists_any = raw->open_count > raw->inherited_count ||
                     report->reports->options.recorder.options.check.descriptors == DESCRIPTORS_ALL;
    if (!report->log.out || report->xml.out || (report->log.style->verbosity < 1 && !lists_any))
        return;
    if (report->log.style->verbosity > 0)
        valgrind_log_blank(&report->log);
    valgrind_log_line(&report->log, "FILE DESCRIPTORS: %u open (%u inherited) at exit.",
                      raw->open_count, raw->inherited_count);
}

void valgrind_descriptors_take(void *reports, struct recording *recording,
                               const struct descriptor_news *news)
{
    SCOPED(valgrind_report_end)
    struct valgrind_report report = valgrind_report_begin(reports, recording);
    if (news->raw.event == DESCRIPTOR_CENSUS) {
        print_census(&report, &news->raw);
        return;
    }
    bool is_left_open = news->raw.event == DESCRIPTOR_LEFT_OPEN;
    const char *kind = is_left_open                            ? "FdNotClosed"
                       : news->raw.event == DESCRIPTOR_MISUSED ? "FdBadUse"
                                                               : "FdBadClose";
    struct valgrind_finding finding = {
        .kind = kind,
        .thread = is_left_open ? 0 : news->thread,
        .entry = {.kind = stack_is_end(news->stack) ? NULL : kind, .stack = news->stack},
        .is_of_descriptor = true,
        .fd = news->raw.fd,
        .path = *news->name && !news->raw.is_socket ? news->name : NULL};
    finding.entry.optional_frames = finding_count_cancel_frames(recording, news->stack);
    if (finding.entry.kind &&
        suppressor_hides(&report.reports->options.recorder.options.suppressions, recording,
                         finding.entry)) {
        amount_add(&report.process->other_suppressed, (struct amount){1, 1});
        return;
    }
    if (is_left_open)
        describe_open(&finding, news, report.xml.out);
    else
        describe_misuse(&finding, news);
    valgrind_report_finding(&report, finding);
    valgrind_report_count(&report, 1);
}
