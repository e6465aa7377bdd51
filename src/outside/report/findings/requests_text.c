#include "report/findings/requests_text.h"

#include <string.h>

#include "report/findings/leaks_text.h"
#include "report/profile/summary.h"
#include "report/stack_text.h"

enum {
    MOST_FRAMES = 12
};

void requests_text_write_lines(FILE *out, const struct client_message *message, const char *prefix)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    bool is_within_line = message->continues_line;
    for (const char *rest = message->text; *rest;) {
        if (!is_within_line && !message->is_bare)
            buffer_format(&safe, "%s", prefix);
        size_t length = strcspn(rest, "\t\n");
        text_format_safe(&safe, "%.*s", (int)length, rest);
        rest += length;
        is_within_line = *rest != '\n';
        if (*rest)
            buffer_push(&safe, *rest++);
    }
    if (is_within_line && !stack_is_end(message->stack))
        buffer_push(&safe, '\n');
    fputs(buffer_text(&safe), out);
}

void requests_text_print_message(FILE *out, const struct client_message *message,
                                 const struct report_style *style)
{
    AUTO(free) char *prefix = memory_format("**%u** ", message->recording->process.pid);
    requests_text_write_lines(out, message, prefix);
    if (!stack_is_end(message->stack)) {
        SCOPED(page_deinit) struct page page = page_init(message->recording, style);
        stack_text_print_whole(&page, message->stack, MOST_FRAMES);
        page_write(&page, out);
    }
    fflush(out);
}

static void print_change(struct page *page, const struct leak_change *change,
                         const struct leak_inquiry *inquiry, struct grouping grouping)
{
    struct group_vector one = {(struct group *)&change->record, 1, 1};
    leaks_text_records(page, &(struct listing){.groups = &one, .shown = 1, .grouping = grouping},
                       MOST_FRAMES);
    if (inquiry->delta != LEAK_DELTA_ANY && change->before.blocks)
        page_plain(page, "  At the check before: %s.\n", text_exact_amount(change->before).text);
}

uint64_t requests_text_print_leaks(FILE *out, const struct leak_inquiry *inquiry,
                                   unsigned failing_kinds, const struct report_style *style)
{
    const struct grouping grouping = {GRAIN_STACK, WHOLE_STACK, true};
    SCOPED(page_deinit) struct page page = page_init(inquiry->recording, style);
    page_format(&page, INK_STRONG, "dowse: ");
    page_plain(&page, "a leak check at the request of ");
    summary_append_command(&page);
    page_plain(&page, "\n");
    struct totals totals = totals_of(inquiry->recording);
    page_warnings(&page);
    leaks_text_totals(&page, &totals);
    SCOPED(leak_change_vector_deinit)
    struct leak_change_vector changes = leak_changes_list(inquiry, grouping);
    uint64_t failing_count = 0;
    unsigned shown_kinds =
        inquiry->is_of_monitor ? inquiry->shown_kinds : failing_kinds | ~(1U << LEAK_REACHABLE);
    size_t first = leak_changes_first_shown(&changes, inquiry);
    for (size_t i = changes.count; i-- > first;) {
        const struct leak_change *change = &changes.items[i];
        bool fails = !inquiry->is_of_monitor && failing_kinds >> change->record.kind & 1;
        if (!leak_change_is_wanted(change, inquiry->delta) ||
            !(shown_kinds >> change->record.kind & 1))
            continue;
        print_change(&page, change, inquiry, grouping);
        failing_count += fails && change->record.sum.end.blocks;
    }
    page_plain(&page, "\n");
    page_write(&page, out);
    return failing_count;
}
