#include "report/findings/leaks_text.h"

#include <ctype.h>

#include "report/findings/suppressions_report.h"
#include "report/stack_text.h"

enum {
    MOST_FRAMES = 12
};

static const struct {
    const char *words;
    enum ink ink;
} kinds[LEAK_KIND_COUNT] = {
    {"definitely lost", INK_BAD},
    {"indirectly lost", INK_BAD},
    {"possibly lost", INK_DOUBTFUL},
    {"still reachable", INK_PLAIN},
};

static bool any_lost(const struct totals *totals)
{
    return totals->leaks[LEAK_DEFINITE].blocks || totals->leaks[LEAK_INDIRECT].blocks ||
           totals->leaks[LEAK_POSSIBLE].blocks;
}

void leaks_text_totals(struct page *page, const struct totals *totals)
{
    if (!page->recording->leaks_checked) {
        page_format(page, INK_DOUBTFUL, "No leak check was possible: ");
        page_plain(page, "%s.\n", page_string(page, page->recording->why_unchecked));
        return;
    }
    if (!any_lost(totals) && page->recording->suppressed_leaks.count)
        page_all_clear(page, "Nothing was lost, apart from what is suppressed.",
                       "unsuppressed leak");
    else if (!any_lost(totals))
        page_all_clear(page, "Nothing was lost.", "leak");
    for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++) {
        struct amount amount = totals->leaks[kind];
        if (!amount.blocks && (kind != LEAK_DEFINITE || !any_lost(totals)))
            continue;
        page_line(page, amount.blocks ? kinds[kind].ink : INK_PLAIN, "%c%-16s%s",
                  toupper(kinds[kind].words[0]), kinds[kind].words + 1,
                  text_exact_amount(amount).text);
    }
}

void leaks_text_records(struct page *page, const struct listing *listing, size_t most_frames)
{
    struct amount rest = listing->matched.sum.end;
    VECTOR_EACH (group, VECTOR_FIRST(listing->groups, listing->shown)) {
        struct amount amount = group->sum.end;
        page_plain(page, "\n");
        page_format(page, kinds[group->kind].ink, "%s %s", text_exact_amount(amount).text,
                    kinds[group->kind].words);
        stack_text_origin(page, group, listing->grouping);
        page_plain(page, "\n");
        stack_text_print_group(page, group, listing->grouping, most_frames);
        rest = (struct amount){rest.bytes - amount.bytes, rest.blocks - amount.blocks};
    }
    if (listing->shown < listing->groups->count)
        page_plain(page, "\n... and %s, with %s.\n",
                   text_counted(listing->groups->count - listing->shown, "more record").text,
                   text_amount(rest).text);
}

void leaks_text_print(struct page *page, const struct listing *listing)
{
    const struct recording *recording = page->recording;
    struct totals totals = totals_of(recording);
    page_warnings(page);
    leaks_text_totals(page, &totals);
    suppressions_print(page, SIZE_MAX);
    if (listing->filtered && recording->leaks_checked)
        page_plain(page, "Selected         %s, in %s\n", text_amount(listing->matched.sum.end).text,
                   text_counted(listing->groups->count, "record").text);
    leaks_text_records(page, listing, MOST_FRAMES);
    page_advice(page);
    if (!recording->leaks_checked)
        page_next(page, "What was live at the end", "top", "--sort end");
    else if (listing->shown < listing->groups->count && listing->grouping.grain == GRAIN_STACK)
        page_next(page, "Fewer, larger records", "leaks", "--by function");
    else if (!listing->filtered && totals.leaks[LEAK_REACHABLE].blocks)
        page_next(page, "What is still reachable", "leaks", "--kinds reachable");
    else
        page_next(page, "Where the memory went", "top", "");
}
