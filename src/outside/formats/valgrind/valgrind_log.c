#include "formats/valgrind/valgrind_log.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "base/clock.h"
#include "report/text.h"

struct valgrind_prefix valgrind_log_prefix_of(const struct valgrind_log *log, char mark)
{
    struct valgrind_prefix prefix;
    uint64_t start_us = log->style->stamp_start_us;
    snprintf(prefix.text, sizeof prefix.text, "%c%c%s%u%c%c ", mark, mark,
             start_us ? valgrind_time_of(clock_us(CLOCK_MONOTONIC) - start_us).text : "",
             log->recording->process.pid, mark, mark);
    return prefix;
}

void valgrind_log_prefix(const struct valgrind_log *log, char mark)
{
    fputs(valgrind_log_prefix_of(log, mark).text, log->out);
}

void valgrind_log_marked(const struct valgrind_log *log, char mark, const char *text)
{
    valgrind_log_prefix(log, mark);
    fprintf(log->out, "%s\n", text);
}

void valgrind_log_line(const struct valgrind_log *log, const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    valgrind_log_marked(log, '=', text);
}

void valgrind_log_blank(const struct valgrind_log *log)
{
    valgrind_log_line(log, "%s", "");
}

/* With -q, Valgrind prints nothing at all for a clean program, and scripts rely on that. */
void valgrind_log_greeting(const struct valgrind_log *log, bool names_parent)
{
    if (log->style->verbosity < 1)
        return;
    SCOPED(buffer_deinit) struct buffer command = {0};
    text_append_command(&command, log->recording);
    valgrind_log_line(log, "dowse " DOWSE_VERSION ", standing in for Valgrind");
    valgrind_log_line(log, "Command: %s", buffer_text(&command));
    if (names_parent)
        valgrind_log_line(log, "Parent PID: %u", log->recording->process.parent_pid);
    valgrind_log_blank(log);
}

void valgrind_log_stack(const struct valgrind_log *log, const struct valgrind_part *part)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    const char *word = part->callee ? "by" : "at";
    if (part->callee) {
        text_append_safe(&text, valgrind_callee_name(part->callee, log->style));
        valgrind_log_line(log, "   at 0x%" PRIX64 ": %s (in dowse)",
                          log->recording->process.own_address, buffer_text(&text));
    }
    struct valgrind_walk walk = valgrind_walk_of(part, log->style);
    for (struct stack_place place; valgrind_walk_next(&walk, log->recording, &place); word = "by") {
        text.count = 0;
        valgrind_append_styled_frame(&text, log->recording, place, log->style);
        valgrind_log_line(log, "   %s %s", word, buffer_text(&text));
    }
}

static void print_marker(const struct valgrind_log *log, const char *marker)
{
    if (marker && *marker)
        valgrind_log_marked(log, '=', marker);
}

void valgrind_log_finding(const struct valgrind_log *log, struct valgrind_finding *finding)
{
    print_marker(log, log->style->markers[0]);
    for (struct valgrind_part *part = finding->parts; part < finding->parts + finding->part_count;
         part++) {
        valgrind_log_line(log, "%s%s", part == finding->parts ? "" : " ", buffer_text(&part->text));
        valgrind_log_stack(log, part);
    }
    valgrind_log_blank(log);
    print_marker(log, log->style->markers[1]);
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

static void print_death(const struct valgrind_log *log)
{
    struct valgrind_death death = valgrind_describe_death(log->recording);
    /* With -q, Valgrind tells only of a signal that the kernel has raised. */
    if (log->style->verbosity < 1 && death.code <= 0)
        return;
    valgrind_log_blank(log);
    valgrind_log_line(log, "Process terminating with default action of signal %u (SIG%s)",
                      death.signal, sigabbrev_np((int)death.signal) ?: "RT");
    if (death.event && death.code == SI_KERNEL)
        valgrind_log_line(log, " %s", death.event);
    else if (death.event)
        valgrind_log_line(log, " %s at address 0x%" PRIX64, death.event, death.address);
    valgrind_log_stack(log, &death.stack);
}

static void print_leaked(const struct valgrind_log *log, const char *label, struct amount now,
                         const struct amount *before)
{
    valgrind_log_line(log, "%s %s bytes in %s blocks", label,
                      valgrind_figure_of(now.bytes, before ? &before->bytes : NULL).text,
                      valgrind_figure_of(now.blocks, before ? &before->blocks : NULL).text);
}

static void print_leak_summary(const struct valgrind_log *log, const struct totals *totals,
                               const struct totals *earlier)
{
    static const char *const labels[LEAK_KIND_COUNT] = {
        "   definitely lost:", "   indirectly lost:", "     possibly lost:", "   still reachable:"};
    bool has_doubts = valgrind_count_doubts(log->doubts) || !verdict_is_complete(log->recording);
    if (!totals->end.blocks && !log->recording->leaks.count && !totals->suppressed_leaks.blocks &&
        !has_doubts) {
        valgrind_log_line(log, "All heap blocks were freed -- no leaks are possible");
    } else if (!log->recording->leaks_checked) {
        valgrind_log_line(log, "No leak check was possible: %s",
                          recording_text(log->recording, log->recording->why_unchecked));
    } else {
        if (has_doubts)
            valgrind_log_line(log, "These figures are only of what was checked in this process.");
        valgrind_log_line(log, "LEAK SUMMARY:");
        for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++)
            print_leaked(log, labels[kind], totals->leaks[kind],
                         earlier ? &earlier->leaks[kind] : NULL);
        print_leaked(log, "        suppressed:", totals->suppressed_leaks,
                     earlier ? &earlier->suppressed_leaks : NULL);
        if (log->style->leak_check == LEAK_CHECK_SUMMARY)
            valgrind_log_line(log, "Rerun with --leak-check=full to see details of leaked memory");
    }
    valgrind_log_blank(log);
}

struct totals valgrind_totals_with_pools(const struct recording *recording)
{
    struct totals totals = totals_of(recording);
    VECTOR_EACH (site, &recording->pool_sites) {
        amount_add(&totals.total, site->total);
        amount_add(&totals.end, site->end);
    }
    return totals;
}

void valgrind_log_heap_summary(const struct valgrind_log *log)
{
    const struct recording *recording = log->recording;
    if (log->style->verbosity < 1 ||
        (!recording_has_profile(recording) && !verdict_is_complete(recording)))
        return;
    struct totals totals = valgrind_totals_with_pools(recording);
    valgrind_log_blank(log);
    valgrind_log_line(log, "HEAP SUMMARY:");
    valgrind_log_amount(log, "    in use at exit:", totals.end);
    valgrind_log_line(log, "  total heap usage: %s allocs, %s frees, %s bytes allocated",
                      text_count(totals.total.blocks).text,
                      text_count(totals.total.blocks - totals.end.blocks).text,
                      text_count(totals.total.bytes).text);
    valgrind_log_blank(log);
}

void valgrind_log_leak_summary(const struct valgrind_log *log, const struct totals *earlier)
{
    struct totals totals = totals_of(log->recording);
    if (log->style->verbosity > 0 && log->style->leak_check != LEAK_CHECK_NO)
        print_leak_summary(log, &totals, earlier);
}

void valgrind_log_error_summary(const struct valgrind_log *log, struct amount errors,
                                struct amount suppressed)
{
    valgrind_log_line(log,
                      "ERROR SUMMARY: %" PRIu64 " errors from %" PRIu64
                      " contexts (suppressed: %" PRIu64 " from %" PRIu64 ")",
                      errors.bytes, errors.blocks, suppressed.bytes, suppressed.blocks);
}

bool valgrind_log_begin_closing(const struct valgrind_log *log)
{
    if (!log->out)
        return false;
    valgrind_log_warnings(log);
    if (log->recording->process.ending == ENDING_SIGNAL)
        print_death(log);
    return log->style->verbosity > 0;
}
