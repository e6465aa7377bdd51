#include "report/snapshot/census_report.h"

#include <ctype.h>
#include <string.h>

enum {
    KEY_BYTES = 70
};

static void print_key(struct page *page, const struct census *census, enum field field,
                      struct census_key key)
{
    const char *name = strings_get(&census->strings, key.name);
    if (field == FIELD_SRC && !page->style->all_frames)
        name = path_base(name);
    if (field == FIELD_SIZE || field == FIELD_RETAINED)
        page_plain(page, "%s B", text_count(strtoull(name, NULL, 10)).text);
    else
        page_plain(page, "%s", page_name(page, name, KEY_BYTES));
    if (key.detail) {
        page_format(page, INK_FAINT, "  (");
        page_plain(page, "%s",
                   page_name(page, strings_get(&census->strings, key.detail), KEY_BYTES));
        page_format(page, INK_FAINT, ")");
    }
}

static void print_keys(struct page *page, const struct census *census,
                       const struct census_key *keys)
{
    for (size_t i = 0; i < census->key_count; i++) {
        page_format(page, INK_FAINT, "%s", i ? "  |  " : "");
        print_key(page, census, census->fields[i], keys[i]);
    }
    page_plain(page, "\n");
}

static void print_key_titles(struct page *page, const struct census *census)
{
    for (size_t i = 0; i < census->key_count; i++) {
        const char *name = field_name(census->fields[i]);
        page_format(page, INK_FAINT, "%s%c%s", i ? "  |  " : "", toupper(name[0]), name + 1);
    }
    page_plain(page, "\n");
}

static int columns_for(uint64_t largest, const char *title)
{
    return (int)max_u64(strlen(text_count(largest).text), strlen(title));
}

/* GHC's own profiles have only bytes. */
static bool has_count(struct amount amount)
{
    return amount.blocks || !amount.bytes;
}

/* A census by owner has one more column. @most_bytes decides its width. */
static void print_retained(struct page *page, const struct census *census, uint64_t most_bytes,
                           const char *text)
{
    if (census_is_by_owner(census))
        page_format(page, INK_FAINT, "%*s  ", columns_for(most_bytes, "Retained"), text);
}

static void print_figures(struct page *page, const struct census *census,
                          const struct census_row *row)
{
    struct amount amount = row->amount;
    page_plain(page, "%*s", columns_for(census->total.bytes, "Bytes"),
               text_count(amount.bytes).text);
    page_format(page, INK_FAINT, " %4s", text_percent(amount.bytes, census->total.bytes).text);
    page_plain(page, "  %*s  ", columns_for(census->total.blocks, "Count"),
               has_count(amount) ? text_count(amount.blocks).text : "-");
    print_retained(page, census, census->total.bytes, text_count(row->retained_bytes).text);
}

void census_text(struct page *page, const struct census *census, size_t limit)
{
    if (!census->rows.count) {
        page_plain(page, "There is nothing to count.\n");
        return;
    }
    page_format(page, INK_FAINT, "%*s       %*s  ", columns_for(census->total.bytes, "Bytes"),
                "Bytes", columns_for(census->total.blocks, "Count"), "Count");
    print_retained(page, census, census->total.bytes, "Retained");
    print_key_titles(page, census);
    struct census_row rest = {0};
    for (size_t i = 0; i < census->rows.count; i++) {
        const struct census_row *row = &census->rows.items[i];
        if (i >= limit) {
            amount_add(&rest.amount, row->amount);
            rest.retained_bytes += row->retained_bytes;
            continue;
        }
        print_figures(page, census, row);
        print_keys(page, census, row->keys);
    }
    if (census->rows.count > limit) {
        print_figures(page, census, &rest);
        page_format(page, INK_FAINT, "and %s\n",
                    text_counted(census->rows.count - limit, "smaller row").text);
    }
}

static void write_fields(struct json *json, const struct census *census)
{
    json_begin_array(json, "by");
    for (size_t i = 0; i < census->key_count; i++)
        json_string(json, NULL, field_name(census->fields[i]));
    json_end_array(json);
}

static void write_keys(struct json *json, const struct census *census,
                       const struct census_key *keys)
{
    json_string(json, "key", strings_get(&census->strings, keys[0].name));
    json_string(json, "detail", strings_get(&census->strings, keys[0].detail));
    if (census->key_count > 1) {
        json_string(json, "second_key", strings_get(&census->strings, keys[1].name));
        json_string(json, "second_detail", strings_get(&census->strings, keys[1].detail));
    }
}

void census_json(struct json *json, const struct census *census, size_t limit)
{
    write_fields(json, census);
    json_amount(json, "total", census->total);
    JSON_EACH (json, "rows", row, VECTOR_FIRST(&census->rows, limit)) {
        write_keys(json, census, row->keys);
        json_number_if(json, "count", has_count(row->amount), row->amount.blocks);
        json_number(json, "bytes", row->amount.bytes);
        if (census_is_by_owner(census))
            json_number(json, "retained_bytes", row->retained_bytes);
    }
}

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* Of the @limit largest changes, how many are at the start of the list; the others are at its end.
 */
static size_t count_leading(const struct change_vector *changes, size_t limit)
{
    size_t first = 0, end = changes->count;
    while (first < end && first + changes->count - end < limit) {
        if (magnitude(change_bytes(&changes->items[first])) >=
            magnitude(change_bytes(&changes->items[end - 1])))
            first++;
        else
            end--;
    }
    return first;
}

void changes_text(struct page *page, const struct census *new, const struct change_vector *changes,
                  size_t limit)
{
    if (!changes->count) {
        const char *key = field_name(new->fields[0]);
        page_all_clear(page, text_phrase("By %s, nothing changed.", key).text,
                       text_phrase("change by %s", key).text);
        return;
    }
    struct amount most = {0};
    VECTOR_EACH (change, changes) {
        most.bytes = max_u64(most.bytes, max_u64(change->old.bytes, change->new.bytes));
        most.blocks = max_u64(most.blocks, magnitude(change_blocks(change)));
    }
    int bytes = columns_for(most.bytes, "Bytes"), blocks = columns_for(most.blocks, "Count");
    page_format(page, INK_FAINT, "%*s  %*s  %*s  ", bytes + 1, "Bytes", blocks + 1, "Count", bytes,
                "Now");
    print_retained(page, new, most.bytes, "Retained");
    print_key_titles(page, new);
    size_t leading = count_leading(changes, limit);
    for (size_t i = 0; i < changes->count; i++) {
        if (i == leading && changes->count > limit) {
            page_format(page, INK_FAINT, "%*s%s\n", 2 * bytes + blocks + 8, "",
                        text_counted(changes->count - limit, "smaller change").text);
            i += changes->count - limit - 1;
            continue;
        }
        const struct change *change = &changes->items[i];
        page_format(page, change_bytes(change) > 0 ? INK_STRONG : INK_GOOD, "%*s", bytes + 1,
                    text_change(change_bytes(change)).text);
        page_plain(page, "  %*s  %*s  ", blocks + 1,
                   has_count(change->old) && has_count(change->new)
                       ? text_change(change_blocks(change)).text
                       : "-",
                   bytes, text_count(change->new.bytes).text);
        print_retained(page, new, most.bytes, text_count(change->retained_bytes).text);
        print_keys(page, change->census, change->keys);
    }
}

void changes_json(struct json *json, const struct census *new, const struct change_vector *changes,
                  size_t limit)
{
    write_fields(json, new);
    JSON_EACH (json, "rows", change, VECTOR_FIRST(changes, limit)) {
        write_keys(json, change->census, change->keys);
        json_signed(json, "count", change_blocks(change));
        json_signed(json, "bytes", change_bytes(change));
        json_amount(json, "old", change->old);
        json_amount(json, "new", change->new);
        if (census_is_by_owner(new))
            json_number(json, "retained_bytes", change->retained_bytes);
    }
}

void census_append_filter(struct buffer *out, const struct census *census, struct census_key key)
{
    enum field field = census->fields[0];
    const char *name = strings_get(&census->strings, key.name);
    bool is_site = field == FIELD_SITE;
    if (name[0] == '(' || field == FIELD_AGE || field == FIELD_CC ||
        (is_site && (census->site_depth > 1 || strstr(name, "+0x"))))
        return;
    bool is_closure_type = field == FIELD_CONSTRUCTOR && !strchr(name, '.');
    filter_append_quoted(out, is_closure_type ? FIELD_CLOSURE : field, name);
}
