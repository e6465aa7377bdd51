/* The sites and leaks of the page. */
#include "report/html/html_writer.h"

#include "analysis/sites/groups.h"
#include "analysis/sites/totals.h"
#include "report/profile/recording_json.h"
#include "report/text.h"

enum {
    MOST_STACKS = 50000,
    MOST_OTHERS = 500,
    MOST_LINES = 10000 /* of the stacks that lose their callers */
};

struct row {
    struct group group;
    struct amount leaks[LEAK_KIND_COUNT];
    double importance;
    struct stack_place origin; /* the frame that answers for it */
    uint32_t stack, owner;     /* nodes */
};

DEFINE_VECTOR(row_vector, struct row)

static void row_add(struct row *row, const struct row *more)
{
    if (!row->group.site_count)
        row->origin = more->origin;
    group_add(&row->group, &more->group);
    for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++)
        amount_add(&row->leaks[kind], more->leaks[kind]);
    row->importance += more->importance;
}

/* @index is that of a row, or of the next. */
static uint32_t add_at(struct row_vector *rows, uint32_t index, const struct row *row)
{
    if (index == rows->count)
        row_vector_push(rows, (struct row){0});
    row_add(&rows->items[index], row);
    return index;
}

static double share_of(uint64_t part, uint64_t whole)
{
    return part ? (double)part / (double)whole : 0;
}

/* A stack matters by its shares of all that the views measure, and more if it leaks. */
static double weigh(const struct row *row, const struct totals *totals, uint64_t peak_bytes)
{
    const struct site *site = &row->group.sum;
    double importance = share_of(site->total.bytes, totals->total.bytes) +
                        share_of(site->total.blocks, totals->total.blocks) +
                        share_of(site->end.bytes, totals->end.bytes) +
                        share_of(site->peak.bytes, max_u64(peak_bytes, 1));
    for (size_t kind = 0; kind < LEAK_REACHABLE; kind++)
        importance += 4 * share_of(row->leaks[kind].bytes, totals->leaks[kind].bytes);
    return importance;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return (a->importance < b->importance) - (a->importance > b->importance)
               ?: compare_u64(a->group.sum.stack, b->group.sum.stack);
}

/* One row for the stacks that read the same, the most important first. */
static void list_stacks(struct html_writer *writer, struct row_vector *rows)
{
    const struct recording *recording = writer->recording;
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &writer->roles,
                              .grouping = {GRAIN_STACK, WHOLE_STACK, true}};
    SCOPED(u32_vector_deinit) struct u32_vector by_site = {0};
    VECTOR_EACH (site, &recording->sites) {
        struct row row = {group_of_site(site), .origin = roles_site(&writer->roles, site->stack)};
        u32_vector_push(&by_site, add_at(rows, grouper_add(&grouper, row.group), &row));
    }
    VECTOR_EACH (leak, &recording->leaks)
        if (leak->site < by_site.count)
            amount_add(&rows->items[by_site.items[leak->site]].leaks[leak->kind], leak->amount);
    struct totals totals = totals_of(recording);
    VECTOR_EACH (row, rows)
        row->importance = weigh(row, &totals, recording->peak.bytes);
    VECTOR_SORT(rows, compare_rows);
}

static void say_what_is_left_out(struct html_writer *writer, const struct row_vector *rows,
                                 size_t kept)
{
    struct row rest = {0};
    for (size_t i = kept; i < rows->count; i++)
        row_add(&rest, &rows->items[i]);
    struct totals totals = totals_of(writer->recording);
    html_left_out(
        writer,
        "The callers in the %s least of %s, which have %s of the bytes allocated, %s of "
        "the peak and %s of what is lost. Every total includes them; 'dowse top' and "
        "'dowse leaks' list them all.",
        text_count(rows->count - kept).text, text_counted(rows->count, "stack").text,
        text_percent(rest.group.sum.total.bytes, totals.total.bytes).text,
        text_percent(rest.group.sum.peak.bytes, writer->recording->peak.bytes).text,
        text_size(rest.leaks[LEAK_DEFINITE].bytes + rest.leaks[LEAK_INDIRECT].bytes).text);
}

/* Replaces the rows from @kept on by one for each line that allocates. */
static void drop_callers(struct html_writer *writer, struct row_vector *rows, size_t kept)
{
    SCOPED(map_deinit) struct map by_line = {0};
    SCOPED(row_vector_deinit) struct row_vector lines = {0};
    for (const struct row *row = rows->items + kept; row < rows->items + rows->count; row++) {
        struct identity line = place_identity(writer->recording, row->origin, GRAIN_LINE);
        add_at(&lines, map_intern(&by_line, line.key, line.subkey, lines.count), row);
    }
    VECTOR_SORT(&lines, compare_rows);
    rows->count = kept;
    struct row rest = {0};
    VECTOR_EACH (line, &lines) {
        if (rows->count - kept >= html_limit(writer, MOST_LINES)) {
            row_add(&rest, line);
            continue;
        }
        line->stack = line->owner =
            html_node(writer, line->origin, html_note(writer, "(callers left out)"));
        row_vector_push(rows, *line);
    }
    if (rest.group.site_count) {
        html_left_out(writer, "The names of the %s that allocate least.",
                      text_counted(lines.count - (rows->count - kept), "line").text);
        rest.stack = rest.owner = html_note(writer, "(sites left out)");
        row_vector_push(rows, rest);
    }
}

static void write_site(struct html_writer *writer, const struct row *row)
{
    const struct site *site = &row->group.sum;
    const struct thread_vector *threads = &writer->recording->threads;
    bool names_thread = site->thread != NO_INDEX && threads->count > 1;
    const uint64_t figures[] = {row->stack,
                                row->owner,
                                min_u64(site->allocator, ALLOCATOR_COUNT),
                                names_thread ? threads->items[site->thread].number : 0,
                                site->total.bytes,
                                site->total.blocks,
                                site->peak.bytes,
                                site->end.bytes,
                                site->lifetime_us,
                                site->short_lived};
    json_numbers(&writer->json, NULL, figures, ARRAY_COUNT(figures));
}

static void write_leaks(struct json *json, const struct row_vector *rows)
{
    json_begin_array(json, "leaks");
    VECTOR_EACH (row, rows) {
        for (size_t kind = 0; kind < LEAK_KIND_COUNT; kind++) {
            if (!row->leaks[kind].blocks)
                continue;
            json_begin_object(json, NULL);
            json_number(json, "site", row - rows->items);
            json_string(json, "kind", leak_kind_names[kind]);
            json_amount_members(json, row->leaks[kind]);
            json_end_object(json);
        }
    }
    json_end_array(json);
}

/* Mappings and pools, which are no part of the heap's figures. */
static void write_others(struct html_writer *writer, const char *key,
                         const struct site_vector *sites)
{
    SCOPED(group_vector_deinit) struct group_vector groups = {0};
    VECTOR_EACH (site, sites)
        if (site->end.bytes)
            group_vector_push(&groups, group_of_site(site));
    size_t shown = min_u64(groups.count, html_limit(writer, MOST_OTHERS));
    groups_rank(groups.items, groups.count, MEASURE_END, shown);
    json_begin_array(&writer->json, key);
    for (size_t i = 0; i < shown; i++)
        html_weight(writer, html_stack(writer, groups.items[i].place),
                    groups.items[i].sum.end.bytes);
    json_end_array(&writer->json);
    if (shown < groups.count)
        html_left_out(writer, "The %s of %s; 'dowse top --%s' lists them.",
                      text_counted(groups.count - shown, "smallest stack").text, key, key);
}

void html_write_profile(struct html_writer *writer)
{
    SCOPED(row_vector_deinit) struct row_vector rows = {0};
    list_stacks(writer, &rows);
    size_t kept = 0, most = min_u64(rows.count, html_limit(writer, MOST_STACKS));
    for (; kept < most && !html_stacks_are_full(writer); kept++) {
        struct row *row = &rows.items[kept];
        row->stack = html_stack(writer, row->group.place);
        row->owner = html_stack(writer, row->origin);
    }
    if (kept < rows.count) {
        say_what_is_left_out(writer, &rows, kept);
        drop_callers(writer, &rows, kept);
    }
    struct json *json = &writer->json;
    json_begin_object(json, "profile");
    json_begin_array(json, "allocators");
    for (size_t i = 0; i <= ALLOCATOR_COUNT; i++)
        json_string(json, NULL, i < ALLOCATOR_COUNT ? allocator_names[i] : "");
    json_end_array(json);
    json_begin_array(json, "sites");
    VECTOR_EACH (row, &rows)
        write_site(writer, row);
    json_end_array(json);
    write_leaks(json, &rows);
    write_others(writer, "mappings", &writer->recording->mapping_sites);
    write_others(writer, "pools", &writer->recording->pool_sites);
    json_end_object(json);
}
