/* The processes of a merged recording, side by side. */
#include "report/profile/summary.h"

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
static const char *name_of(struct page *page, const struct share *share)
{
    const char *file = page_string(page, share->file);
    if (!share->placement.rank)
        return file;
    AUTO(free)
    char *name = memory_format("rank %s (%s)", page_string(page, share->placement.rank), file);
    return page_safe(page, name);
}

void shares_print_heading(struct page *page)
{
    const struct recording *recording = page->recording;
    size_t count = recording->shares.count;
    bool is_one_program = recording->process.executable != NO_STRING;
    VECTOR_EACH (share, &recording->shares)
        is_one_program &= share->executable == recording->process.executable;
    page_plain(page, "%s process%s", text_count(count).text, count == 1 ? "" : "es");
    if (is_one_program)
        page_plain(
            page, " of %s",
            page_safe(page, path_base(recording_text(recording, recording->process.executable))));
    page_plain(page, ", merged; the longest ran for %s\n",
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
        page_plain(page, "  %s\n", name_of(page, share));
    }
}

static void print_spreads(struct page *page, const struct spread *spreads)
{
    static const char *const names[] = {"least", "median", "most"};
    for (size_t row = 0; row < ARRAY_COUNT(names); row++) {
        for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
            uint64_t figures[] = {spreads[i].least, spreads[i].median, spreads[i].most};
            if (spreads[i].count)
                page_plain(page, "%*s", COLUMN_WIDTH, figure_text(i, figures[row]).text);
        }
        page_plain(page, "  %s\n", names[row]);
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
        page_plain(page, "%s%s", count == 1 ? "\n" : "", name_of(page, share));
        page_format(page, INK_BAD, " %s", text_ending(share->ending, share->ending_code).text);
        page_plain(page, ".\n");
    }
    if (count > MOST_ODD_ENDINGS)
        page_plain(page, "... and %zu more failed.\n", count - MOST_ODD_ENDINGS);
}

/* One leak also raises the peak, the end and the total, and is told once. */
static bool is_told(const struct recording *recording, const struct outlier *outlier)
{
    return VECTOR_FIND(first, &recording->outliers,
                       first->share == outlier->share && first->stack == outlier->stack) != outlier;
}

static void print_outlier(struct page *page, const struct outlier *outlier, uint64_t median)
{
    const struct share *share = &page->recording->shares.items[outlier->share];
    enum share_measure measure = outlier->measure;
    page_plain(page, "\n%s", name_of(page, share));
    page_format(page, INK_BAD, " stands out with %s %s",
                figure_text(measure, share->figures[measure]).text, measures[measure].words);
    page_plain(page, "; the median is %s.\n", figure_text(measure, median).text);
    if (outlier->stack == NO_INDEX)
        return;
    bool is_shown =
        VECTOR_FIND(first, &page->recording->outliers, first->stack == outlier->stack) != outlier;
    page_plain(page, "It has %s %s, where the others average %s%s\n",
               figure_text(measure, outlier->own_there).text,
               is_shown ? "at a stack shown above" : "here",
               figure_text(measure, outlier->others_there).text, is_shown ? "." : ":");
    if (!is_shown)
        stack_text_print_site(page, outlier->stack, MOST_FRAMES);
}

void shares_print(struct page *page)
{
    const struct recording *recording = page->recording;
    struct spread spreads[SHARE_MEASURE_COUNT];
    page_plain(page, "\n");
    for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
        spreads[i] = outliers_spread(&recording->shares, i);
        if (spreads[i].count)
            page_format(page, INK_FAINT, "%*s", COLUMN_WIDTH, measures[i].heading);
    }
    page_line(page, INK_FAINT, "  Process");
    (recording->shares.count <= MOST_ROWS ? print_rows : print_spreads)(page, spreads);
    print_odd_endings(page);
    size_t listed[SHARE_MEASURE_COUNT] = {0};
    VECTOR_EACH (outlier, &recording->outliers) {
        listed[outlier->measure]++;
        if (!is_told(recording, outlier))
            print_outlier(page, outlier, spreads[outlier->measure].median);
    }
    for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++) {
        size_t count = VECTOR_SUM(share, &recording->shares,
                                  share->figures[i] > spreads[i].usual_limit ? 1 : 0);
        if (count > listed[i])
            page_plain(page, "... and %zu more with over %s %s.\n", count - listed[i],
                       figure_text(i, spreads[i].usual_limit).text, measures[i].words);
    }
    if (!recording->outliers.count) {
        page_plain(page, "\n");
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
    write_name(json, recording, share);
    json_string(json, "measure", measures[outlier->measure].key);
    json_number(json, "figure", share->figures[outlier->measure]);
    json_number(json, "median", outliers_spread(&recording->shares, outlier->measure).median);
    json_number(json, "figure_at_stack", outlier->own_there);
    json_number(json, "others_mean_at_stack", outlier->others_there);
    stack_json_members(stacks, json, (struct stack_place){outlier->stack, 0});
}

void shares_write_json(struct json *json, const struct recording *recording)
{
    JSON_EACH (json, "processes", share, &recording->shares) {
        write_name(json, recording, share);
        json_string(json, "executable", recording_text(recording, share->executable));
        recording_json_ending(json, share->ending, share->ending_code);
        for (unsigned i = 0; i < SHARE_MEASURE_COUNT; i++)
            json_number_if(json, measures[i].key, share_has(share, i), share->figures[i]);
    }
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = WHOLE_STACKS};
    JSON_EACH (json, "outliers", outlier, &recording->outliers)
        write_outlier(json, &stacks, outlier);
}
