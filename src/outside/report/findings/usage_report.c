#include "report/findings/usage_report.h"

#include <math.h>

#include "report/profile/recording_json.h"
#include "report/stack_json.h"
#include "report/stack_text.h"

enum {
    SUMMARY_ADVICE = 3,
    ADVICE_FRAMES = 4,
    MOST_ROWS = 24,
    COURSE_COLUMNS = 40,
};

static const struct {
    const char *name, *title;
} kinds[ADVICE_KIND_COUNT] = {
    {"never-used", "Never used"},
    {"never-read", "Written but never read"},
    {"unused-tail", "Mostly unused tail"},
    {"freed-late", "Kept long after its last use"},
    {"allocated-early", "Allocated long before its first use"},
    {"short-lived", "Short-lived and hot"},
    {"small-reallocs", "Grown by many small reallocs"},
    {"unread-fields", "Fields that are written and never read"},
};

const char *usage_advice_title(enum advice_kind kind)
{
    return kinds[kind].title;
}

struct phrase usage_average(const struct recording *recording, double byte_instructions)
{
    double bytes = byte_instructions / (double)max_u64(recording->usage.instructions, 1);
    return text_size((uint64_t)fmin(round(bytes), 0x1p63));
}

/* A block that lives for no time at all counts as void. */
static double share_of(const struct usage *usage, enum phase phase)
{
    double whole = usage_whole(usage);
    return whole > 0 ? usage->phases[phase] / whole : phase == PHASE_VOID;
}

static struct phrase percent(double share)
{
    enum {
        PARTS = 1000000
    };
    return text_percent((uint64_t)round(fmin(share, 1) * PARTS), PARTS);
}

static double per_million(const struct recording *recording, uint64_t count)
{
    return (double)count * 1e6 / (double)max_u64(recording->usage.instructions, 1);
}

void usage_page_figures(struct page *page, const struct site *sum, unsigned indent)
{
    const struct usage *usage = &sum->usage;
    double bytes = (double)max_u64(sum->total.bytes, 1);
    page_plain(page, "%*sread %s (%.2f per byte), written %s (%.2f per byte);", indent, "",
               text_size(usage->read_bytes).text, (double)usage->read_bytes / bytes,
               text_size(usage->written_bytes).text, (double)usage->written_bytes / bytes);
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        page_plain(page, "%s %s %s", phase ? "," : "", phase_name(phase),
                   percent(share_of(usage, phase)).text);
    page_plain(page, "\n");
    page_line(page, INK_FAINT,
              "%*smean size %s; per million instructions: %.3g blocks, %s allocated, %s accessed",
              indent, "", text_size(sum->total.bytes / max_u64(sum->total.blocks, 1)).text,
              per_million(page->recording, sum->total.blocks),
              usage_average(page->recording, 1e6 * (double)sum->total.bytes).text,
              usage_average(page->recording, 1e6 * (double)measure_of(sum, MEASURE_ACCESSED)).text);
}

static void print_drag(struct page *page, const struct usage *usage)
{
    if (!usage->last_use_plus_one)
        return;
    page_plain(page, "  The block that dragged most was last used in\n");
    stack_text_print_whole(page, usage->last_use_plus_one - 1, 1);
    page_plain(page, usage->freed_plus_one ? "  and freed in\n" : "  and never freed\n");
    if (usage->freed_plus_one)
        stack_text_print_whole(page, usage->freed_plus_one - 1, 2);
}

static void print_offsets(struct page *page, uint32_t stack)
{
    const struct heap_usage *usage = &page->recording->usage;
    struct range rows = usage_offsets_of(usage, stack);
    if (rows.start == rows.end)
        return;
    page_format(page, INK_FAINT, "  %9s %14s %14s  ", "offsets", "reads", "writes");
    if (usage->offsets.items[rows.start].type) {
        page_format(page, INK_FAINT, "taken to be ");
        page_plain(page, "%s", page_string(page, usage->offsets.items[rows.start].type));
    }
    page_plain(page, "\n");
    size_t shown_end =
        page->style->all_frames ? rows.end : min_u64(rows.end, rows.start + MOST_ROWS);
    for (size_t i = rows.start; i < shown_end; i++) {
        const struct offset_use *row = &usage->offsets.items[i];
        struct phrase span = text_phrase("%u-%u", row->offset, row->offset + row->bytes - 1);
        page_plain(page, "  %9s %14s %14s  %s", span.text, text_count(row->reads).text,
                   text_count(row->writes).text, row->field ? page_string(page, row->field) : "");
        if (!row->reads && (row->field || !row->type))
            page_format(page, INK_DOUBTFUL, "%s(%s)", row->field ? " " : "",
                        row->writes ? "written, never read" : "never used");
        page_plain(page, "\n");
    }
    if (shown_end < rows.end)
        page_plain(page, "  ... and %s\n", text_counted(rows.end - shown_end, "more row").text);
}

static bool is_one_stack(const struct group *group, struct grouping grouping)
{
    return group->site_count == 1 ||
           (grouping.grain == GRAIN_STACK && grouping.depth == WHOLE_STACK);
}

void usage_page_details(struct page *page, const struct group *group, struct grouping grouping)
{
    if (share_of(&group->sum.usage, PHASE_DRAG) >= 0.5)
        print_drag(page, &group->sum.usage);
    if (is_one_stack(group, grouping))
        print_offsets(page, group->sum.stack);
}

static void append_unread_fields(struct buffer *out, const struct recording *recording,
                                 uint32_t stack)
{
    struct range rows = usage_offsets_of(&recording->usage, stack);
    const char *joint = "";
    for (size_t row = rows.start, end; row < rows.end; row = end) {
        if (!advice_field_is_unread(&recording->usage, row, &end))
            continue;
        text_format_safe(out, "%s%s", joint,
                         recording_text(recording, recording->usage.offsets.items[row].field));
        joint = ", ";
    }
}

void usage_append_advice(struct buffer *out, const struct recording *recording,
                         const struct advice *advice)
{
    const struct site *site = &advice->group.sum;
    const struct usage *usage = &site->usage;
    struct phrase share = percent(advice->saving / fmax(usage_whole(usage), 1));
    switch (advice->kind) {
    case ADVICE_NEVER_USED:
        buffer_format(out, "%s of it is never read or written. Allocate it when it is needed.",
                      share.text);
        break;
    case ADVICE_NEVER_READ:
        buffer_format(out, "%s is written and nothing is read. It may not be needed.",
                      text_size(usage->written_bytes - usage->moved_bytes).text);
        break;
    case ADVICE_UNUSED_TAIL:
        buffer_format(out, "The last %s or more is never touched. Ask for less.", share.text);
        break;
    case ADVICE_FREED_LATE:
        buffer_format(out, "%s of its life comes after its last use. Free it sooner.", share.text);
        break;
    case ADVICE_ALLOCATED_EARLY:
        buffer_format(out, "%s of its life comes before its first use. Allocate it later.",
                      share.text);
        break;
    case ADVICE_SHORT_LIVED:
        buffer_format(out, "A block lives for %s on average. Use the stack, or one buffer.",
                      text_counted(measure_of(site, MEASURE_LIFETIME), "instruction").text);
        break;
    case ADVICE_SMALL_REALLOCS:
        buffer_format(
            out, "%s add under an eighth each, and carry over %s. Double the size instead.",
            text_counted(usage->small_growths, "realloc").text, text_size(usage->moved_bytes).text);
        break;
    default:
        append_unread_fields(out, recording, site->stack);
        buffer_format(out, ": %s of each block.", share.text);
    }
}

static void print_advice(struct page *page, size_t limit)
{
    SCOPED(advice_vector_deinit) struct advice_vector all = {0};
    advice_find(&page->roles, &all);
    if (!all.count) {
        page_plain(page, "\n");
        page_all_clear(page, "No advice: no site wastes much.", "site that wastes much");
    }
    VECTOR_EACH (advice, VECTOR_FIRST(&all, limit)) {
        const struct site *site = &advice->group.sum;
        page_plain(page, "\n");
        page_format(page, INK_STRONG, "%s", kinds[advice->kind].title);
        page_plain(page, ": %s", text_amount(site->total).text);
        stack_text_origin_whole(page, site->stack, site->allocator);
        if (advice->kind != ADVICE_SHORT_LIVED && advice->kind != ADVICE_SMALL_REALLOCS)
            page_plain(page, "; saves %s on average",
                       usage_average(page->recording, advice->saving).text);
        page_plain(page, "\n  ");
        usage_append_advice(&page->text, page->recording, advice);
        page_plain(page, "\n");
        stack_text_print_site(page, site->stack, ADVICE_FRAMES);
        if (advice->kind == ADVICE_FREED_LATE)
            print_drag(page, &site->usage);
    }
    if (all.count > limit)
        page_plain(page, "\n... and %s.\n", text_counted(all.count - limit, "more finding").text);
}

static void print_course(struct page *page, enum phase phase)
{
    const struct usage_moment_vector *course = &page->recording->usage.course;
    size_t columns = min_u64(course->count, COURSE_COLUMNS);
    uint64_t peak = max_u64(page->recording->peak.bytes, 1);
    for (size_t column = 0, i = 0; column < columns; column++) {
        uint64_t bytes = 0;
        for (; i < (column + 1) * course->count / columns; i++)
            bytes = max_u64(bytes, course->items[i].bytes[phase]);
        page_plain(page, "%s", text_bar(min_u64(bytes, peak), peak));
    }
}

void usage_page_summary(struct page *page, const struct usage *total)
{
    static const char *const meanings[PHASE_COUNT] = {"not yet used", "in use", "no longer used",
                                                      "never used"};
    page_plain(page, "\nAccessed         %s read and %s written, in %s\n",
               text_size(total->read_bytes).text, text_size(total->written_bytes).text,
               text_counted(page->recording->usage.instructions, "instruction").text);
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        page_plain(page, "%-10s%5s  ", phase_name(phase), percent(share_of(total, phase)).text);
        print_course(page, phase);
        page_line(page, INK_FAINT, "  %s", meanings[phase]);
    }
    print_advice(page, SUMMARY_ADVICE);
}

void usage_print_advice(struct page *page, size_t limit)
{
    page_warnings(page);
    page_plain(page, "By bytes times time saved, as an average over the whole run:\n");
    print_advice(page, limit);
    page_advice(page);
    page_next(page, "Reads and writes by site and offset", "top", "--sort accessed");
}

void usage_json_figures(struct json *json, const struct usage *usage)
{
    json_number(json, "read_bytes", usage->read_bytes);
    json_number(json, "written_bytes", usage->written_bytes);
    json_number(json, "reallocated_bytes", usage->moved_bytes);
    json_number(json, "lifetime_instructions", usage->lifetime);
    json_real(json, "byte_instructions", usage_whole(usage));
    json_begin_object(json, "biography");
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        json_real(json, phase_name(phase), share_of(usage, phase));
    json_end_object(json);
}

void usage_json_heap(struct json *json, const struct recording *recording,
                     const struct usage *total)
{
    if (!recording->usage.is_counted) {
        json_null(json, "usage");
        return;
    }
    json_begin_object(json, "usage");
    usage_json_figures(json, total);
    JSON_EACH (json, "timeline", moment, &recording->usage.course) {
        json_number(json, "instructions", moment->time);
        for (size_t phase = 0; phase < PHASE_COUNT; phase++)
            json_number(json, phase_name(phase), moment->bytes[phase]);
    }
    json_end_object(json);
}

void usage_json_details(struct json *json, const struct recording *recording,
                        const struct group *group, struct grouping grouping)
{
    SCOPED(stack_json_deinit) struct stack_json stacks = {.recording = recording};
    stack_json_whole(&stacks, json, "last_used", group->sum.usage.last_use_plus_one - 1);
    stack_json_whole(&stacks, json, "freed", group->sum.usage.freed_plus_one - 1);
    struct range rows = usage_offsets_of(&recording->usage, group->sum.stack);
    if (!is_one_stack(group, grouping))
        rows.end = rows.start;
    const struct offset_use *all = recording->usage.offsets.items;
    json_string(json, "type",
                rows.start < rows.end ? recording_text(recording, all[rows.start].type) : NULL);
    JSON_OBJECTS (json, "offsets", i, range_size(rows)) {
        const struct offset_use *row = &all[rows.start + i];
        json_number(json, "offset", row->offset);
        json_number(json, "bytes", row->bytes);
        json_number(json, "reads", row->reads);
        json_number(json, "writes", row->writes);
        json_string(json, "field", recording_text(recording, row->field));
    }
}

void usage_json_advice(struct json *json, const struct recording *recording, size_t limit)
{
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
    SCOPED(advice_vector_deinit) struct advice_vector all = {0};
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = WHOLE_STACKS};
    advice_find(&roles, &all);
    json_number(json, "instructions", recording->usage.instructions);
    JSON_EACH (json, "advice", advice, VECTOR_FIRST(&all, limit)) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        usage_append_advice(&text, recording, advice);
        json_string(json, "kind", kinds[advice->kind].name);
        json_string(json, "text", buffer_text(&text));
        json_real(json, "saving", advice->saving);
        json_amount(json, "total", advice->group.sum.total);
        usage_json_figures(json, &advice->group.sum.usage);
        usage_json_details(json, recording, &advice->group, stacks.grouping);
        stack_json_members(&stacks, json, advice->group.place);
    }
}
