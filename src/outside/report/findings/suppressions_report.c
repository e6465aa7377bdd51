#include "report/findings/suppressions_report.h"

#include "analysis/sites/totals.h"
#include "report/profile/recording_json.h"

static int compare_entries(const void *first, const void *second)
{
    const struct suppression *a = first, *b = second;
    return compare_u64(b->errors, a->errors)
               ?: compare_u64(b->leaks.bytes, a->leaks.bytes)
               ?: compare_u64(a->line, b->line);
}

static void print_hidden(struct page *page, uint64_t errors, struct amount leaks)
{
    if (errors)
        page_plain(page, "%s%s", text_counted(errors, "error").text, leaks.blocks ? " and " : "");
    if (leaks.blocks || !errors)
        page_plain(page, "%s", text_exact_amount(leaks).text);
}

void suppressions_print(struct page *page, size_t most)
{
    const struct suppression_vector *entries = &page->recording->suppressions;
    if (!entries->count)
        return;
    SCOPED(suppression_vector_deinit) struct suppression_vector used = {0};
    VECTOR_EACH (entry, entries)
        if (entry->errors || entry->leaks.blocks)
            suppression_vector_push(&used, *entry);
    VECTOR_SORT(&used, compare_entries);
    struct totals totals = totals_of(page->recording);
    page_plain(page, "Suppressed       ");
    print_hidden(page, totals.suppressed_errors, totals.suppressed_leaks);
    page_plain(page, ", by %s of %s entr%s\n", text_count(used.count).text,
               text_count(entries->count).text, entries->count == 1 ? "y" : "ies");
    for (size_t i = 0; i < min_u64(used.count, most); i++) {
        page_plain(page, "  ");
        print_hidden(page, used.items[i].errors, used.items[i].leaks);
        page_plain(page, "  %s  %s:%u\n", page_string(page, used.items[i].name),
                   page_string(page, used.items[i].file), used.items[i].line);
    }
    if (used.count > most)
        page_plain(page, "  ... and %s more\n", text_count(used.count - most).text);
}

void suppressions_write_json(struct json *json, const struct recording *recording)
{
    json_amount_if(json, "suppressed", recording->leaks_checked,
                   totals_of(recording).suppressed_leaks);
    JSON_EACH (json, "suppressions", entry, &recording->suppressions) {
        json_string(json, "name", recording_text(recording, entry->name));
        json_string(json, "file", recording_text(recording, entry->file));
        json_number(json, "line", entry->line);
        json_amount(json, "leaks", entry->leaks);
        json_number(json, "errors", entry->errors);
    }
}
