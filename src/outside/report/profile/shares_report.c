#include "report/profile/shares_report.h"

#include <string.h>

#include "analysis/merge/outliers.h"
#include "report/profile/recording_json.h"
#include "report/stack_json.h"
#include "report/stack_text.h"

enum {
    MOST_ROWS = 8,
    MOST_ODD_ENDINGS = 5,
    MOST_FRAMES = 3,
    COLUMN_WIDTH = 15
};

static const struct {
    const char *key, *heading, *words;
} measures[SHARE_MEASURE_COUNT] = {
    [SHARE_OWN_LOST] = {"own_lost_bytes", "Own code lost", "lost by its own code"},
    [SHARE_LOST] = {"lost_bytes", "All lost", "lost"},
    [SHARE_PEAK] = {"peak_bytes", "Peak", "at its peak"},
    [SHARE_END] = {"end_bytes", "At the end", "at its end"},
    [SHARE_TOTAL] = {"total_bytes", "Allocated", "allocated"},
    [SHARE_INSTRUCTIONS] = {"instructions", "Instructions", "instructions"},
};

static struct phrase figure_text(enum share_measure measure, uint64_t figure)
{
    return measure == SHARE_INSTRUCTIONS ? text_count(figure) : text_size(figure);
}

/* "rank 2 (job.2.dowse)", or the file alone. */
static void print_name(struct page *page, const struct share *share)
{
    if (share->placement.rank) {
        page_format(page, INK_PLAIN, "rank ");
        page_string(page, share->placement.rank);
        page_format(page, INK_PLAIN, " (");
    }
    page_string(page, share->file);
    if (share->placement.rank)
        page_format(page, INK_PLAIN, ")");
}

void shares_print_heading(struct page *page)
{
    const struct recording *recording = page->recording;
    size_t count = recording->shares.count;
    bool is_one_program = recording->process.executable != NO_STRING;
    VECTOR_EACH (share, &recording->shares)
        is_one_program &= share->executable == recording->process.executable;
    page_format(page, INK_PLAIN, "%s process%s", text_count(count).text, count == 1 ? "" : "es");
    if (is_one_program) {
        page_format(page, INK_PLAIN, " of ");
        text_append_safe(&page->text,
                         path_base(recording_text(recording, recording->process.executable)));
    }
    page_format(page, INK_PLAIN, ", merged; the longest ran for %s\n",
                text_duration(recording->process.duration_us).text);
}

static void print_rows(struct page *page, const struct spread *spreads)
{
    VECTOR_EACH (share, &page->recording->shares) {
        for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++)
            if (spreads[i].count)
                page_format(page, share->figures[i] > spreads[i].usual_limit ? INK_BAD : INK_PLAIN,
                            "%*s", COLUMN_WIDTH,
                            share_has(share, i) ? figure_text(i, share->figures[i]).text : "?");
        page_format(page, INK_PLAIN, "  ");
        print_name(page, share);
        page_format(page, INK_PLAIN, "\n");
    }
}

static void print_spreads(struct page *page, const struct spread *spreads)
{
    static const char *const names[] = {"least", "median", "most"};
    for (size_t row = 0; row < ARRAY_COUNT(names); row++) {
        for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
            uint64_t figures[] = {spreads[i].least, spreads[i].median, spreads[i].most};
            if (spreads[i].count)
                page_format(page, INK_PLAIN, "%*s", COLUMN_WIDTH,
                            figure_text(i, figures[row]).text);
        }
        page_format(page, INK_PLAIN, "  %s\n", names[row]);
    }
}

static void print_odd_endings(struct page *page)
{
    size_t count = 0;
    VECTOR_EACH (share, &page->recording->shares) {
        bool is_killed = share->ending == ENDING_SIGNAL;
        if (!(is_killed || (share->ending == ENDING_EXIT && share->ending_code)) ||
            ++count > MOST_ODD_ENDINGS)
            continue;
        page_format(page, INK_PLAIN, "%s", count == 1 ? "\n" : "");
        print_name(page, share);
        const char *signal_name = is_killed ? sigabbrev_np((int)share->ending_code) : NULL;
        if (signal_name)
            page_format(page, INK_BAD, " was killed by SIG%s", signal_name);
        else
            page_format(page, INK_BAD, " %s %u",
                        is_killed ? "was killed by signal" : "exited with status",
                        share->ending_code);
        page_format(page, INK_PLAIN, ".\n");
    }
    if (count > MOST_ODD_ENDINGS)
        page_format(page, INK_PLAIN, "... and %zu more failed.\n", count - MOST_ODD_ENDINGS);
}

/* One leak also raises the peak, the end and the total, and is told once. */
static bool is_told(const struct recording *recording, const struct outlier *outlier)
{
    for (const struct outlier *earlier = recording->outliers.items; earlier < outlier; earlier++)
        if (earlier->share == outlier->share && earlier->stack == outlier->stack)
            return true;
    return false;
}

static bool is_stack_shown(const struct recording *recording, const struct outlier *outlier)
{
    for (const struct outlier *earlier = recording->outliers.items; earlier < outlier; earlier++)
        if (earlier->stack == outlier->stack)
            return true;
    return false;
}

static void print_outlier(struct page *page, const struct outlier *outlier, uint64_t median)
{
    const struct share *share = &page->recording->shares.items[outlier->share];
    enum share_measure measure = outlier->measure;
    page_format(page, INK_PLAIN, "\n");
    print_name(page, share);
    page_format(page, INK_BAD, " stands out with %s %s",
                figure_text(measure, share->figures[measure]).text, measures[measure].words);
    page_format(page, INK_PLAIN, "; the median is %s.\n", figure_text(measure, median).text);
    if (outlier->stack == NO_INDEX)
        return;
    bool is_shown = is_stack_shown(page->recording, outlier);
    page_format(page, INK_PLAIN, "It has %s %s, where the others average %s%s\n",
                figure_text(measure, outlier->own_there).text,
                is_shown ? "at a stack shown above" : "here",
                figure_text(measure, outlier->others_there).text, is_shown ? "." : ":");
    struct group group = group_of_site(&(struct site){.stack = outlier->stack});
    if (!is_shown)
        stack_text_print(page, &group, (struct grouping){GRAIN_STACK, WHOLE_STACK, false},
                         MOST_FRAMES);
}

void shares_print(struct page *page)
{
    const struct recording *recording = page->recording;
    struct spread spreads[SHARE_MEASURE_COUNT];
    page_format(page, INK_PLAIN, "\n");
    for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
        spreads[i] = outliers_spread(&recording->shares, i);
        if (spreads[i].count)
            page_format(page, INK_FAINT, "%*s", COLUMN_WIDTH, measures[i].heading);
    }
    page_format(page, INK_FAINT, "  Process");
    page_format(page, INK_PLAIN, "\n");
    (recording->shares.count <= MOST_ROWS ? print_rows : print_spreads)(page, spreads);
    print_odd_endings(page);
    size_t listed[SHARE_MEASURE_COUNT] = {0};
    VECTOR_EACH (outlier, &recording->outliers) {
        listed[outlier->measure]++;
        if (!is_told(recording, outlier))
            print_outlier(page, outlier, spreads[outlier->measure].median);
    }
    for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
        size_t count = 0;
        VECTOR_EACH (share, &recording->shares)
            count += share->figures[i] > spreads[i].usual_limit;
        if (count > listed[i])
            page_format(page, INK_PLAIN, "... and %zu more with over %s %s.\n", count - listed[i],
                        figure_text(i, spreads[i].usual_limit).text, measures[i].words);
    }
    if (!recording->outliers.count) {
        page_format(page, INK_PLAIN, "\n");
        page_all_clear(page, "No process stands out.", "process stand out");
    }
}

void shares_print_next(struct page *page)
{
    const struct recording *recording = page->recording;
    const struct outlier *outlier = recording->outliers.items;
    const struct share *share = &recording->shares.items[outlier->share];
    size_t of_that_rank = 0;
    VECTOR_EACH (other, &recording->shares)
        of_that_rank += other->placement.rank && other->placement.rank == share->placement.rank;
    SCOPED(buffer_deinit) struct buffer options = {0};
    buffer_format(&options, "--process ");
    text_append_quoted(&options, recording_text(recording, of_that_rank == 1 ? share->placement.rank
                                                                             : share->file));
    page_next(page, "That process alone", outlier->measure <= SHARE_LOST ? "leaks" : "report",
              buffer_text(&options));
}

static void write_name(struct json *json, const struct recording *recording,
                       const struct share *share)
{
    json_string(json, "file", recording_text(recording, share->file));
    recording_json_placement(json, recording, share->placement);
    json_number(json, "pid", share->pid);
}

static void write_outlier(struct json *json, struct stack_json *stacks,
                          const struct outlier *outlier)
{
    const struct recording *recording = stacks->recording;
    const struct share *share = &recording->shares.items[outlier->share];
    json_begin_object(json, NULL);
    write_name(json, recording, share);
    json_string(json, "measure", measures[outlier->measure].key);
    json_number(json, "figure", share->figures[outlier->measure]);
    json_number(json, "median", outliers_spread(&recording->shares, outlier->measure).median);
    json_number(json, "figure_at_stack", outlier->own_there);
    json_number(json, "others_mean_at_stack", outlier->others_there);
    stack_json_members(stacks, json, (struct stack_place){outlier->stack, 0});
    json_end_object(json);
}

void shares_write_json(struct json *json, const struct recording *recording)
{
    json_begin_array(json, "processes");
    VECTOR_EACH (share, &recording->shares) {
        json_begin_object(json, NULL);
        write_name(json, recording, share);
        json_string(json, "executable", recording_text(recording, share->executable));
        recording_json_ending(json, share->ending, share->ending_code);
        for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
            json_number_if(json, measures[i].key, share_has(share, i), share->figures[i]);
        }
        json_end_object(json);
    }
    json_end_array(json);
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = {GRAIN_STACK, WHOLE_STACK, false}};
    json_begin_array(json, "outliers");
    VECTOR_EACH (outlier, &recording->outliers)
        write_outlier(json, &stacks, outlier);
    json_end_array(json);
}
