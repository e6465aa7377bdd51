#include "formats/valgrind/valgrind_events.h"

#include <string.h>

#include "report/text.h"

/** Reads and writes, or conditional and indirect branches. */
struct event_pair {
    uint64_t first, second;
};

struct events_writer {
    const struct valgrind_log *log;
    bool is_wide;  /* "rd" has as much room as "cond" */
    int widths[3]; /* of a sum and its two parts */
};

static int width_of(uint64_t count)
{
    return (int)strlen(text_count(count).text);
}

static double percent_of(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)max_u64(whole, 1);
}

static void write_pair(const struct events_writer *writer, const char *label,
                       struct event_pair pair, bool is_of_branches)
{
    const int *widths = writer->widths;
    valgrind_log_line(writer->log, "%-15s%*s  (%*s %s + %*s %s)", label, widths[0],
                      text_count(pair.first + pair.second).text, widths[1],
                      text_count(pair.first).text,
                      is_of_branches    ? "cond"
                      : writer->is_wide ? "rd  "
                                        : "rd",
                      widths[2], text_count(pair.second).text, is_of_branches ? "ind" : "wr");
}

static void write_rates(const struct events_writer *writer, const char *label,
                        struct event_pair misses, struct event_pair all, bool is_of_branches)
{
    const int *widths = writer->widths;
    valgrind_log_line(writer->log, "%-15s%*.1f%% (%*.1f%%%s   + %*.1f%%%s  )", label, widths[0],
                      percent_of(misses.first + misses.second, all.first + all.second), widths[1],
                      percent_of(misses.first, all.first),
                      is_of_branches || writer->is_wide ? "  " : "", widths[2],
                      percent_of(misses.second, all.second), is_of_branches ? " " : "");
}

static void write_caches(const struct events_writer *writer, const uint64_t *of)
{
    const struct valgrind_log *log = writer->log;
    int width = writer->widths[0];
    valgrind_log_line(log, "I1  misses:    %*s", width, text_count(of[EVENT_I1MR]).text);
    valgrind_log_line(log, "LLi misses:    %*s", width, text_count(of[EVENT_ILMR]).text);
    valgrind_log_line(log, "I1  miss rate: %*.2f%%", width,
                      percent_of(of[EVENT_I1MR], of[EVENT_IR]));
    valgrind_log_line(log, "LLi miss rate: %*.2f%%", width,
                      percent_of(of[EVENT_ILMR], of[EVENT_IR]));
    valgrind_log_blank(log);
    struct event_pair data = {of[EVENT_DR], of[EVENT_DW]};
    struct event_pair first_level = {of[EVENT_D1MR], of[EVENT_D1MW]};
    struct event_pair last_level = {of[EVENT_DLMR], of[EVENT_DLMW]};
    write_pair(writer, writer->is_wide ? "D refs:" : "D   refs:", data, false);
    write_pair(writer, "D1  misses:", first_level, false);
    write_pair(writer, "LLd misses:", last_level, false);
    write_rates(writer, "D1  miss rate:", first_level, data, false);
    write_rates(writer, "LLd miss rate:", last_level, data, false);
    valgrind_log_blank(log);
    /* To the last level, a fetch is a read. */
    data.first += of[EVENT_IR];
    first_level.first += of[EVENT_I1MR];
    last_level.first += of[EVENT_ILMR];
    write_pair(writer, "LL refs:", first_level, false);
    write_pair(writer, "LL misses:", last_level, false);
    write_rates(writer, "LL miss rate:", last_level, data, false);
}

void valgrind_log_events(const struct valgrind_log *log, const struct event_counts *totals,
                         enum events_layout layout)
{
    const uint64_t *of = totals->of;
    uint32_t parts = log->recording->costs.simulation.parts;
    struct events_writer writer = {log,
                                   layout == LAYOUT_OF_CACHEGRIND,
                                   {width_of(of[EVENT_IR]),
                                    width_of(max_u64(of[EVENT_DR], of[EVENT_BC])),
                                    width_of(max_u64(of[EVENT_DW], of[EVENT_BI]))}};
    valgrind_log_line(log, "%-15s%s",
                      writer.is_wide ? "I refs:" : "I   refs:", text_count(of[EVENT_IR]).text);
    if (parts & SIMULATES_CACHES)
        write_caches(&writer, of);
    if (!(parts & SIMULATES_BRANCHES))
        return;
    struct event_pair branches = {of[EVENT_BC], of[EVENT_BI]},
                      missed = {of[EVENT_BCM], of[EVENT_BIM]};
    valgrind_log_blank(log);
    write_pair(&writer, "Branches:", branches, true);
    write_pair(&writer, "Mispredicts:", missed, true);
    write_rates(&writer, "Mispred rate:", missed, branches, true);
}
