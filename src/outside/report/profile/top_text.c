#include "report/profile/top_text.h"

#include "report/findings/usage_report.h"
#include "report/stack_text.h"

enum {
    MOST_FRAMES = 8,
    MOST_INDENTS = 24
};

static const char *const measure_words[] = {
    [MEASURE_PEAK] = "bytes live at the peak",
    [MEASURE_TOTAL] = "bytes allocated in all",
    [MEASURE_END] = "bytes live at the end",
    [MEASURE_MAXIMUM] = "their own most bytes live at once",
    [MEASURE_ALLOCATIONS] = "number of allocations",
    [MEASURE_SHORT_LIVED] = "short-lived allocations",
    [MEASURE_LIFETIME] = "mean lifetime",
    [MEASURE_READ] = "bytes read",
    [MEASURE_WRITTEN] = "bytes written",
    [MEASURE_ACCESSED] = "bytes read and written",
    [MEASURE_LAG] = "bytes waiting for their first use, on average over the run",
    [MEASURE_USE] = "bytes in use, on average over the run",
    [MEASURE_DRAG] = "bytes past their last use, on average over the run",
    [MEASURE_VOID] = "bytes that are never used, on average over the run",
    [MEASURE_END_BLOCKS] = "blocks live at the end",
};

void top_text_totals(struct page *page, const struct totals *totals)
{
    const struct recording *recording = page->recording;
    const char *about = recording->sample_bytes ? "~" : "";
    page_plain(page, "Allocated        %s%s", about, text_amount(totals->total).text);
    if (totals->short_lived)
        page_plain(page, ", %s of them short-lived",
                   text_percent(totals->short_lived, totals->total.blocks).text);
    if (recording->inherited.blocks)
        page_plain(page, "\nInherited        %s of that, at fork",
                   text_amount(recording->inherited).text);
    page_plain(page, "\nPeak             %s%s in %s%s, %s%s\n", about,
               text_size(recording->peak.bytes).text, recording->peak_shares_approximate ? "~" : "",
               text_counted(recording->peak.blocks, "block").text,
               recording->shares.count ? "as the sum of each process's own" : "at ",
               recording->shares.count ? "" : text_duration(recording->peak_time_us).text);
    page_plain(page, "%-17s%s%s\n",
               recording->process.ending == ENDING_RUNNING ? "Live now" : "At the end", about,
               text_amount(totals->end).text);
}

/* "~" before an approximate figure, "<=" before an upper bound. */
static const char *qualifier(const struct page *page, const struct group *group,
                             enum measure measure)
{
    if (measure == MEASURE_MAXIMUM)
        return group->site_count > 1 ? "<=" : "";
    bool approximate = page->recording->sample_bytes ||
                       (measure == MEASURE_PEAK && page->recording->peak_shares_approximate);
    return approximate ? "~" : "";
}

static struct phrase figure(const struct page *page, const struct group *group,
                            enum measure measure)
{
    uint64_t value = measure_of(&group->sum, measure);
    struct phrase number = text_count(value);
    if (measure >= MEASURE_LAG && measure <= MEASURE_VOID)
        number = usage_average(page->recording, group->sum.usage.phases[measure - MEASURE_LAG]);
    else if (measure <= MEASURE_MAXIMUM || (measure >= MEASURE_READ && measure <= MEASURE_ACCESSED))
        number = text_size(value);
    else if (measure == MEASURE_LIFETIME && !page->recording->usage.is_counted)
        number = text_duration(value);
    return text_phrase("%s%s", qualifier(page, group, measure), number.text);
}

/* Maxima and means do not add up to a whole. */
static bool has_shares(enum measure measure)
{
    return measure != MEASURE_MAXIMUM && measure != MEASURE_LIFETIME;
}

void top_text_tree(struct page *page, const struct listing *listing, uint64_t whole, bool with_rest)
{
    VECTOR_EACH (node, listing->tree) {
        if (node->left_out && node->depth && !with_rest)
            continue;
        enum measure measure = listing->measure;
        enum ink ink = node->left_out ? INK_FAINT : INK_PLAIN;
        page_format(page, ink, "%11s %4s  %*s%s", figure(page, &node->group, measure).text,
                    has_shares(measure)
                        ? text_percent(measure_of(&node->group.sum, measure), whole).text
                        : "",
                    (int)min_u64(node->depth, MOST_INDENTS) * 2, "", node->depth ? "<- " : "");
        if (node->left_out)
            page_format(
                page, ink, "%s",
                text_counted(node->left_out, node->depth ? "smaller caller" : "smaller place")
                    .text);
        else
            page_frame(page, node->group.place, listing->grouping.grain, INK_PLAIN);
        page_plain(page, "\n");
        if (with_rest && !node->left_out && page->recording->usage.is_counted)
            usage_page_figures(page, &node->group.sum, 21 + 2 * min_u64(node->depth, MOST_INDENTS));
    }
}

static void print_table(struct page *page, const struct listing *listing)
{
    static const struct {
        const char *heading;
        enum measure measure;
    } columns[] = {
        {"peak", MEASURE_PEAK},         {"end", MEASURE_END},
        {"total", MEASURE_TOTAL},       {"allocations", MEASURE_ALLOCATIONS},
        {"maximum", MEASURE_MAXIMUM},   {"short-lived", MEASURE_SHORT_LIVED},
        {"lifetime", MEASURE_LIFETIME}, {"read", MEASURE_READ},
        {"written", MEASURE_WRITTEN},   {"accessed", MEASURE_ACCESSED},
        {"lag", MEASURE_LAG},           {"use", MEASURE_USE},
        {"drag", MEASURE_DRAG},         {"void", MEASURE_VOID},
    };
    /* The first four, reads and writes if there are any, and any other that the rows are sorted by.
     */
    for (size_t row = 0; row <= listing->shown; row++) {
        const struct group *group = row ? &listing->groups->items[row - 1] : NULL;
        for (size_t i = 0; i < ARRAY_COUNT(columns); i++) {
            bool sorted = columns[i].measure == listing->measure;
            if (i < 4 || sorted ||
                (page->recording->usage.is_counted &&
                 (columns[i].measure == MEASURE_READ || columns[i].measure == MEASURE_WRITTEN)))
                page_format(page, sorted ? INK_STRONG : INK_PLAIN, "%11s ",
                            group ? figure(page, group, columns[i].measure).text
                                  : columns[i].heading);
        }
        page_plain(page, " ");
        if (group)
            page_frame(page, group->place, listing->grouping.grain, INK_PLAIN);
        else
            page_plain(page, "where");
        page_plain(page, "\n");
    }
}

static void print_site(struct page *page, const struct listing *listing, const struct group *group,
                       uint64_t whole)
{
    const struct site *sum = &group->sum;
    page_format(page, INK_STRONG, "%s", figure(page, group, listing->measure).text);
    if (has_shares(listing->measure))
        page_plain(page, " (%s)", text_percent(measure_of(sum, listing->measure), whole).text);
    stack_text_origin(page, group, listing->grouping);
    page_plain(page, "\n  allocated %s; peak %s%s; end %s\n", text_amount(sum->total).text,
               qualifier(page, group, MEASURE_PEAK), text_amount(sum->peak).text,
               text_size(sum->end.bytes).text);
    page_line(page, INK_FAINT, "  maximum %s; mean lifetime %s%s; %s short-lived",
              figure(page, group, MEASURE_MAXIMUM).text, figure(page, group, MEASURE_LIFETIME).text,
              page->recording->usage.is_counted ? " instructions" : "",
              text_percent(sum->short_lived, sum->total.blocks).text);
    if (page->recording->usage.is_counted)
        usage_page_figures(page, sum, 2);
    stack_text_print_group(page, group, listing->grouping, MOST_FRAMES);
    if (page->recording->usage.is_counted)
        usage_page_details(page, group, listing->grouping);
}

static void print_groups(struct page *page, const struct listing *listing, uint64_t whole)
{
    if (listing->grouping.depth == 1) {
        print_table(page, listing);
    } else {
        for (size_t i = 0; i < listing->shown; i++) {
            page_plain(page, "\n");
            print_site(page, listing, &listing->groups->items[i], whole);
        }
    }
    struct group rest = {0};
    for (size_t i = listing->shown; i < listing->groups->count; i++)
        group_add(&rest, &listing->groups->items[i]);
    if (!rest.site_count)
        return;
    page_plain(page, "\n... and %s more", text_count(listing->groups->count - listing->shown).text);
    if (has_shares(listing->measure))
        page_plain(page, ", with %s (%s)", figure(page, &rest, listing->measure).text,
                   text_percent(measure_of(&rest.sum, listing->measure), whole).text);
    page_plain(page, ".\n");
}

void top_text_print(struct page *page, const struct listing *listing)
{
    const struct recording *recording = page->recording;
    struct totals totals = totals_of(recording);
    page_warnings(page);
    top_text_totals(page, &totals);
    if (listing->filtered)
        page_plain(page, "Selected         %s allocated, by %s\n",
                   text_amount(listing->matched.sum.total).text,
                   text_counted(listing->matched.site_count, "site").text);
    if (listing->matched.site_count) {
        page_plain(page, "\nBy %s%s:\n", measure_words[listing->measure],
                   recording->peak_shares_approximate
                       ? " (~ marks shares of the peak: several threads allocated)"
                       : "");
        struct site all = {.total = totals.total,
                           .peak = recording->peak,
                           .end = totals.end,
                           .short_lived = totals.short_lived,
                           .usage = totals.usage};
        uint64_t whole = measure_of(&all, listing->measure);
        if (listing->tree)
            top_text_tree(page, listing, whole, true);
        else
            print_groups(page, listing, whole);
    }
    page_advice(page);
    if (!listing->tree)
        page_next(page, "The sites as a tree of callers", "top", "--tree");
    else
        page_next(page, "Who allocates most often", "top", "--by line --sort allocations");
}
