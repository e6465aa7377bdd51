#include "report/profile/summary.h"

#include "report/costs/costs_report.h"
#include "report/findings/crash_report.h"
#include "report/findings/errors_report.h"
#include "report/findings/leaks_text.h"
#include "report/findings/suppressions_report.h"
#include "report/findings/usage_report.h"
#include "report/profile/resident_report.h"
#include "report/profile/top_text.h"
#include "report/snapshot/snapshot_page.h"

enum {
    MOST_LEAKS = 3,
    MOST_LEAK_FRAMES = 4,
    COMMAND_CHARACTERS = 60,
    TIMELINE_COLUMNS = 40,
    LEAST_SAMPLES = 4
};

void summary_append_command(struct page *page)
{
    const struct process_info *process = &page->recording->process;
    SCOPED(buffer_deinit) struct buffer command = {0};
    VECTOR_EACH (argument, &process->arguments) {
        const char *word = recording_text(page->recording, *argument);
        if (command.count)
            buffer_push(&command, ' ');
        text_append_quoted(&command, command.count ? word : path_base(word));
    }
    if (command.count)
        text_append_clipped(&page->text, buffer_text(&command), COMMAND_CHARACTERS);
    else
        page_plain(page, "%s", page_string(page, process->executable));
    if (process->pid)
        page_plain(page, " (pid %u)", process->pid);
}

void summary_append_ending(struct page *page)
{
    page_plain(page, " ");
    const struct process_info *process = &page->recording->process;
    page_format(page, process->ending == ENDING_SIGNAL ? INK_BAD : INK_PLAIN, "%s",
                text_ending(process->ending, process->ending_code).text);
    page_plain(page, " after %s\n", text_duration(process->duration_us).text);
}

/* Each column is as high as the heap was at its highest in that share of the run. */
static void print_timeline(struct page *page)
{
    const struct sample_vector *timeline = &page->recording->timeline;
    if (timeline->count < LEAST_SAMPLES || !page->recording->peak.bytes)
        return;
    const struct sample *sample = timeline->items, *last = sample + timeline->count - 1;
    size_t columns = min_u64(timeline->count, TIMELINE_COLUMNS);
    uint64_t resident_bytes = 0;
    page_plain(page, "Heap over time   ");
    for (size_t column = 1; column <= columns; column++) {
        uint64_t end_us = (__uint128_t)last->time_us * column / columns, bytes = 0;
        for (;; sample++) {
            bytes = max_u64(bytes, sample->heap_bytes);
            resident_bytes = max_u64(resident_bytes, sample->resident_bytes);
            if (sample == last || sample->time_us >= end_us)
                break;
        }
        page_plain(page, "%s", text_bar(bytes, page->recording->peak.bytes));
    }
    if (resident_bytes)
        page_format(page, INK_FAINT, "  resident up to %s", text_size(resident_bytes).text);
    page_plain(page, "\n");
}

/* Blocks that are possibly lost are usually not, so they get room only if nothing else needs it.
 * Returns whether there was anything to show. */
static bool print_largest_leaks(struct page *page, const struct totals *totals)
{
    bool certain = totals->leaks[LEAK_DEFINITE].blocks || totals->leaks[LEAK_INDIRECT].blocks;
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &page->roles, .grouping = {GRAIN_STACK, WHOLE_STACK, true}};
    VECTOR_EACH (leak, &page->recording->leaks)
        if (leak->kind <= (certain ? LEAK_INDIRECT : LEAK_POSSIBLE))
            grouper_add(&grouper, group_of_leak(page->recording, leak));
    struct listing listing = listing_rank(&grouper, MEASURE_END, certain ? MOST_LEAKS : 1);
    leaks_text_records(page, &listing, MOST_LEAK_FRAMES);
    return listing.shown;
}

static void print_peak(struct page *page, bool briefly)
{
    const struct recording *recording = page->recording;
    SCOPED(u32_vector_deinit) struct u32_vector sites = {0};
    VECTOR_EACH (site, &recording->sites)
        if (site->peak.bytes)
            u32_vector_push(&sites, site - recording->sites.items);
    if (!sites.count)
        return;
    struct tree_options options = {.grouping = {.grain = GRAIN_LINE, .depth = briefly ? 2 : 3},
                                   .measure = MEASURE_PEAK,
                                   .most_roots = briefly ? 3 : 5,
                                   .most_callers = 1,
                                   .least = recording->peak.bytes / 200};
    SCOPED(tree_node_vector_deinit) struct tree_node_vector tree = {0};
    site_tree_build(&page->roles, &sites, &options, &tree);
    page_plain(page, "\nAt the peak, with the largest caller of each%s:\n",
               recording->peak_shares_approximate ? " (approximate: several threads allocated)"
                                                  : "");
    struct listing listing = {.grouping = options.grouping, .measure = MEASURE_PEAK, .tree = &tree};
    top_text_tree(page, &listing, recording->peak.bytes, false);
}

static void print_remarks(struct page *page)
{
    const struct u32_vector *remarks = &page->recording->remarks;
    VECTOR_EACH (remark, remarks)
        page_plain(page, "%s%s\n", remark == remarks->items ? "\n" : "",
                   page_string(page, *remark));
}

static void print_costs(struct page *page, FILE *out)
{
    costs_page_summary(page);
    if (page->recording->shares.count)
        shares_print(page);
    page_advice(page);
    print_remarks(page);
    uint32_t parts = page->recording->costs.simulation.parts;
    if (parts & SIMULATES_BY_SITE)
        page_next(page, "Misses by allocation site and field", "costs", "--data");
    else if (parts)
        page_next(page, "Where the misses are", "costs",
                  parts & SIMULATES_CACHES ? "--event D1mr" : "--event Bcm");
    else
        page_next(page, "Callers and callees", "costs", "--graph");
    page_write(page, out);
}

void summary_print(FILE *out, const struct recording *recording, const struct report_style *style)
{
    SCOPED(page_deinit) struct page page = page_init(recording, style);
    struct totals totals = totals_of(recording);
    page_format(&page, INK_STRONG, "dowse: ");
    if (recording->shares.count) {
        shares_print_heading(&page);
    } else {
        summary_append_command(&page);
        summary_append_ending(&page);
    }
    page_warnings(&page);
    page_plain(&page, "\n");
    crashes_print(&page);
    if (recording->costs.are_counted) {
        print_costs(&page, out);
        return;
    }
    top_text_totals(&page, &totals);
    print_timeline(&page);
    page_plain(&page, "\n");
    errors_page_summary(&page);
    leaks_text_totals(&page, &totals);
    suppressions_print(&page, MOST_LEAKS);
    if (recording->shares.count)
        shares_print(&page);
    bool leaky = print_largest_leaks(&page, &totals);
    if (recording->usage.is_counted)
        usage_page_summary(&page, &totals.usage);
    else if (!recording->errors.count)
        print_peak(&page, leaky);
    if (recording->snapshots.count) {
        page_plain(&page, "\nSnapshots, chosen as FILE@N:\n");
        snapshot_page_list(&page);
    }
    resident_report_text(&page);
    page_advice(&page);
    print_remarks(&page);
    if (recording->outliers.count)
        shares_print_next(&page);
    else if (recording->errors.count)
        page_next(&page, "The errors in full", "errors", "");
    else if (recording->usage.is_counted)
        page_next(&page, "All the advice", "advice", "");
    else if (leaky)
        page_next(&page, "The leaks in full", "leaks", "");
    else if (recording->snapshots.count)
        page_next(&page, "Who holds the memory", "holders", "");
    else
        page_next(&page, "Where the memory went, in full", "top", "--tree");
    page_write(&page, out);
}

static void print_heap_briefly(struct page *page)
{
    const struct recording *recording = page->recording;
    struct totals totals = totals_of(recording);
    page_plain(page, ": peak %s, ", text_size(recording->peak.bytes).text);
    if (recording->errors.count)
        page_format(page, INK_BAD, "%s, ", text_counted(recording->errors.count, "error").text);
    struct amount lost = totals.leaks[LEAK_DEFINITE];
    amount_add(&lost, totals.leaks[LEAK_INDIRECT]);
    if (!recording->leaks_checked)
        page_format(page, INK_DOUBTFUL, "no leak check");
    else if (lost.blocks)
        page_format(page, INK_BAD, "%s lost", text_amount(lost).text);
    else if (totals.leaks[LEAK_POSSIBLE].blocks)
        page_format(page, INK_DOUBTFUL, "%s possibly lost",
                    text_amount(totals.leaks[LEAK_POSSIBLE]).text);
    else if (page_may_clear(page))
        page_plain(page, "nothing lost");
    else
        page_format(page, INK_DOUBTFUL, "not fully checked");
}

void summary_print_line(FILE *out, const struct recording *recording,
                        const struct report_style *style)
{
    SCOPED(page_deinit) struct page page = page_init(recording, style);
    page_plain(&page, "  ");
    summary_append_command(&page);
    if (recording->costs.are_counted)
        page_plain(&page, ": %s", text_counted(costs_total(&recording->costs), "instruction").text);
    else
        print_heap_briefly(&page);
    VECTOR_EACH (crash, &recording->crashes)
        if (crash->cause != CRASH_SIGNAL)
            page_format(&page, INK_BAD, "; crashed: %s", crash_title(crash->cause));
    if (style->path) {
        page_plain(&page, "; ");
        page_command(&page, "report", "");
    }
    page_plain(&page, "\n");
    page_warnings(&page);
    page_write(&page, out);
}

void summary_print_warnings(FILE *out, const struct recording *recording,
                            const struct report_style *style)
{
    SCOPED(page_deinit) struct page page = page_init(recording, style);
    page_warnings(&page);
    page_write(&page, out);
}
