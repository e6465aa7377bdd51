#include "formats/valgrind/valgrind_log.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "report/text.h"

void valgrind_log_line(const struct valgrind_log *log, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    fprintf(log->out, "==%u== %s\n", log->recording->process.pid, text);
}

void valgrind_log_blank(const struct valgrind_log *log)
{
    valgrind_log_line(log, "%s", "");
}

/* With -q, Valgrind prints nothing at all for a clean program, and scripts rely on that. */
void valgrind_log_greeting(const struct valgrind_log *log)
{
    if (log->style->verbosity < 1)
        return;
    SCOPED(buffer_deinit) struct buffer command = {0};
    text_append_command(&command, log->recording);
    valgrind_log_line(log, "dowse " DOWSE_VERSION ", standing in for Valgrind");
    valgrind_log_line(log, "Command: %s", buffer_text(&command));
    valgrind_log_blank(log);
}

static void print_finding(const struct valgrind_log *log, struct valgrind_finding finding)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (struct valgrind_part *part = finding.parts; part < finding.parts + finding.part_count;
         part++) {
        valgrind_log_line(log, "%s%s", part == finding.parts ? "" : " ", buffer_text(&part->text));
        const char *word = part->callee ? "by" : "at";
        if (part->callee) {
            text.count = 0;
            text_append_safe(&text, part->callee);
            valgrind_log_line(log, "   at 0x0: %s (in dowse)", buffer_text(&text));
        }
        struct valgrind_walk walk = valgrind_walk_of(part, log->style);
        for (struct stack_place place; valgrind_walk_next(&walk, log->recording, &place);
             word = "by") {
            text.count = 0;
            valgrind_append_frame(&text, log->recording, place);
            valgrind_log_line(log, "   %s %s", word, buffer_text(&text));
        }
    }
    valgrind_log_blank(log);
    valgrind_finding_deinit(&finding);
}

void valgrind_log_error(const struct valgrind_log *log, const struct memory_error *error)
{
    print_finding(log, valgrind_describe_error(log->recording, error, log->style));
}

void valgrind_log_amount(const struct valgrind_log *log, const char *label, struct amount amount)
{
    valgrind_log_line(log, "%s %s bytes in %s blocks", label, text_count(amount.bytes).text,
                      text_count(amount.blocks).text);
}

static void print_warning(const struct valgrind_log *log, const char *sentence)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    text_append_safe(&text, sentence);
    valgrind_log_line(log, "Warning: %s", buffer_text(&text));
}

void valgrind_log_warnings(const struct valgrind_log *log)
{
    SCOPED(strings_deinit) struct strings doubts = valgrind_describe_doubts(log->doubts);
    VECTOR_EACH (sentence, &doubts.texts)
        print_warning(log, *sentence);
    VECTOR_EACH (warning, &log->recording->warnings)
        print_warning(log, recording_text(log->recording, *warning));
}

static void print_warnings(const struct valgrind_log *log)
{
    const struct recording *recording = log->recording;
    valgrind_log_warnings(log);
    uint32_t code = recording->process.ending_code;
    if (recording->process.ending == ENDING_SIGNAL)
        valgrind_log_line(log, "Process terminating with default action of signal %u (SIG%s)", code,
                          sigabbrev_np((int)code) ?: "RT");
}

static void print_leak_summary(const struct valgrind_log *log, const struct totals *totals)
{
    static const char *const labels[LEAK_KIND_COUNT] = {
        "   definitely lost:", "   indirectly lost:", "     possibly lost:", "   still reachable:"};
    bool has_doubts = valgrind_count_doubts(log->doubts) || !verdict_is_complete(log->recording);
    if (!totals->end.blocks && !has_doubts) {
        valgrind_log_line(log, "All heap blocks were freed -- no leaks are possible");
    } else if (!log->recording->leaks_checked) {
        valgrind_log_line(log, "No leak check was possible: %s",
                          recording_text(log->recording, log->recording->why_unchecked));
    } else {
        if (has_doubts)
            valgrind_log_line(log, "These figures are only of what was checked in this process.");
        valgrind_log_line(log, "LEAK SUMMARY:");
        for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++)
            valgrind_log_amount(log, labels[kind], totals->leaks[kind]);
        valgrind_log_amount(log, "        suppressed:", totals->suppressed_leaks);
        if (log->style->leak_check == LEAK_CHECK_SUMMARY)
            valgrind_log_line(log, "Rerun with --leak-check=full to see details of leaked memory");
    }
    valgrind_log_blank(log);
}

void valgrind_log_summary(const struct valgrind_log *log)
{
    const struct recording *recording = log->recording;
    struct totals totals = totals_of(recording);
    bool is_quiet = log->style->verbosity < 1;
    print_warnings(log);
    if (!is_quiet && (recording_has_profile(recording) || verdict_is_complete(recording))) {
        valgrind_log_blank(log);
        valgrind_log_line(log, "HEAP SUMMARY:");
        valgrind_log_amount(log, "    in use at exit:", totals.end);
        valgrind_log_line(log, "  total heap usage: %s allocs, %s frees, %s bytes allocated",
                          text_count(totals.total.blocks).text,
                          text_count(totals.total.blocks - totals.end.blocks).text,
                          text_count(totals.total.bytes).text);
        valgrind_log_blank(log);
    }
    SCOPED(group_vector_deinit)
    struct group_vector records = valgrind_list_leaks(recording, log->style);
    for (size_t i = 0; i < records.count; i++)
        if (valgrind_shows(log->style, records.items[i].kind))
            print_finding(log, valgrind_describe_leak(&records, i));
    if (is_quiet)
        return;
    if (log->style->leak_check != LEAK_CHECK_NO)
        print_leak_summary(log, &totals);
    if (!log->style->shows_origins &&
        VECTOR_ANY(error, &recording->errors, error->kind == MEMORY_UNINITIALISED))
        valgrind_log_line(log,
                          "Use --track-origins=yes to see where uninitialised values come from");
    struct amount errors = valgrind_count_errors(recording, log->style);
    size_t doubts = valgrind_count_doubts(log->doubts);
    amount_add(&errors, (struct amount){doubts, doubts});
    valgrind_log_line(log,
                      "ERROR SUMMARY: %" PRIu64 " errors from %" PRIu64
                      " contexts (suppressed: %" PRIu64 " from %" PRIu64 ")",
                      errors.bytes, errors.blocks, totals.suppressed_errors,
                      totals.suppressed_contexts);
}

bool valgrind_log_begin_closing(const struct valgrind_log *log)
{
    if (log->out)
        print_warnings(log);
    return log->out && log->style->verbosity > 0;
}
