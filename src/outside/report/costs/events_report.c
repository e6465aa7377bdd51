#include "report/costs/events_report.h"

#include <inttypes.h>
#include <string.h>

#include "report/stack_json.h"

enum {
    MOST_PARTS = 40,
    MOST_PART_CHARACTERS = 100,
};

static const char *const meanings[EVENT_COUNT] = {
    "instructions",
    "fetches that miss I1",
    "fetches that miss the last level",
    "reads",
    "reads that miss D1",
    "reads that miss the last level",
    "writes",
    "writes that miss D1",
    "writes that miss the last level",
    "conditional branches",
    "mispredicted conditional branches",
    "indirect jumps and calls",
    "mispredicted indirect jumps and calls",
};

struct phrase events_amount(uint64_t count, enum cost_event event)
{
    return event == EVENT_IR
               ? text_counted(count, "instruction")
               : text_phrase("%s %s", text_count(count).text, cost_event_names[event]);
}

const char *events_meaning(enum cost_event event)
{
    return meanings[event];
}

unsigned events_shown_by_default(const struct simulation *simulation)
{
    unsigned of_caches = 1 << EVENT_I1MR | 1 << EVENT_D1MR | 1 << EVENT_DLMR | 1 << EVENT_D1MW;
    return (simulation->parts & SIMULATES_CACHES ? of_caches : 0) |
           (simulation->parts & SIMULATES_BRANCHES ? 1 << EVENT_BCM | 1 << EVENT_BIM : 0);
}

void events_json(struct json *json, const char *key, const struct simulation *simulation,
                 const struct event_counts *counts)
{
    json_begin_object(json, key);
    for (enum cost_event event = 0; event < EVENT_COUNT; event++)
        if (simulation_counts(simulation, event))
            json_number(json, cost_event_names[event], counts->of[event]);
    json_end_object(json);
}

void events_json_caches(struct json *json, const struct simulation *simulation)
{
    if (!(simulation->parts & SIMULATES_CACHES)) {
        json_null(json, "caches");
        return;
    }
    json_begin_object(json, "caches");
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++) {
        json_begin_object(json, cache_level_names[level]);
        json_number(json, "bytes", simulation->caches[level].bytes);
        json_number(json, "ways", simulation->caches[level].ways);
        json_number(json, "line_bytes", simulation->caches[level].line_bytes);
        json_end_object(json);
    }
    json_end_object(json);
}

static int width_of(uint64_t count)
{
    return (int)strlen(text_count(count).text);
}

static void print_references(struct page *page, const struct event_counts *totals,
                             enum cost_event first, int miss_width)
{
    page_format(page, INK_FAINT, "%-24s  %s ", meanings[first], cost_event_names[first]);
    page_plain(page, "%*s", width_of(totals->of[EVENT_IR]), text_count(totals->of[first]).text);
    for (enum cost_event miss = first + 1; miss <= first + (first < EVENT_BC ? 2 : 1); miss++) {
        page_format(page, INK_FAINT, "   %-4s ", cost_event_names[miss]);
        page_plain(page, "%*s %5.1f%%", miss_width, text_count(totals->of[miss]).text,
                   100 * (double)totals->of[miss] / (double)max_u64(totals->of[first], 1));
    }
    page_plain(page, "\n");
}

void events_page_totals(struct page *page)
{
    static const enum cost_event references[] = {EVENT_IR, EVENT_DR, EVENT_DW, EVENT_BC, EVENT_BI};
    const struct simulation *simulation = &page->recording->costs.simulation;
    if (!simulation->parts)
        return;
    struct event_counts totals = costs_totals(&page->recording->costs);
    uint64_t most_misses = 0;
    for (size_t i = 0; i < ARRAY_COUNT(references); i++)
        most_misses = max_u64(most_misses, totals.of[references[i] + 1]);
    page_plain(page, "\n");
    for (size_t i = 0; i < ARRAY_COUNT(references); i++)
        if (simulation_counts(simulation, references[i] + 1))
            print_references(page, &totals, references[i], width_of(most_misses));
    if (!(simulation->parts & SIMULATES_CACHES))
        return;
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++) {
        struct cache_shape shape = simulation->caches[level];
        page_format(page, INK_FAINT, "%s%s=%u,%u,%u",
                    level ? " " : "Caches, as bytes, ways and line: ", cache_level_names[level],
                    shape.bytes, shape.ways, shape.line_bytes);
    }
    page_plain(page, "\n");
}

void events_append_part(struct buffer *out, const struct recording *recording,
                        const struct data_miss *part)
{
    const char *type = recording_text(recording, part->type);
    if (part->field) {
        buffer_format(out, "%s%s", type ?: "", recording_text(recording, part->field));
        return;
    }
    if (type)
        buffer_format(out, "%s, ", type);
    if (part->offset_plus_one)
        buffer_format(out, "offset %" PRIu64, part->offset_plus_one - 1);
    else
        buffer_format(out, "%s", type ? "several fields" : "no known field");
}

static void print_misses(struct page *page, const uint64_t counts[DATA_MISS_COUNT], int width)
{
    for (unsigned kind = 0; kind < DATA_MISS_COUNT; kind++)
        page_plain(page, "%*s  ", width, text_count(counts[kind]).text);
}

static void print_group(struct page *page, const struct miss_groups *groups,
                        const struct miss_group *group, struct grouping grouping, int width)
{
    print_misses(page, group->counts, width);
    struct stack_place place = group->place;
    for (uint32_t depth = 0; depth < grouping.depth && !stack_is_end(place.stack); depth++) {
        page_plain(page, "%s", depth ? "  <- " : "");
        page_frame(page, place, grouping.grain, depth ? INK_PLAIN : INK_STRONG);
        place = grouping_step(page->recording, place, grouping.grain);
    }
    page_plain(page, "\n");
    size_t count = range_size(group->parts);
    size_t shown = min_u64(miss_groups_count_notable(groups, group), MOST_PARTS);
    shown += shown + 1 == count; /* A row for the rest would take as much room. */
    for (size_t i = 0; i < shown; i++) {
        const struct data_miss *part = &groups->parts.items[group->parts.start + i];
        SCOPED(buffer_deinit) struct buffer name = {0};
        events_append_part(&name, page->recording, part);
        print_misses(page, part->counts, width);
        page_plain(page, "    %s\n", page_clipped(page, buffer_text(&name), MOST_PART_CHARACTERS));
    }
    if (!shown || shown == count)
        return;
    uint64_t rest[DATA_MISS_COUNT] = {0};
    for (size_t i = group->parts.start + shown; i < group->parts.end; i++)
        for (unsigned kind = 0; kind < DATA_MISS_COUNT; kind++)
            rest[kind] += groups->parts.items[i].counts[kind];
    print_misses(page, rest, width);
    page_format(page, INK_FAINT, "    and %s more\n", text_count(count - shown).text);
}

static void find_elsewhere(const struct recording *recording, const struct miss_groups *groups,
                           uint64_t counts[DATA_MISS_COUNT])
{
    struct event_counts totals = costs_totals(&recording->costs);
    for (enum data_miss_kind kind = 0; kind < DATA_MISS_COUNT; kind++) {
        uint64_t total = totals.of[data_miss_event(kind)];
        counts[kind] = total - min_u64(groups->in_blocks[kind], total);
    }
}

void events_page_data(struct page *page, const struct miss_groups *groups, struct grouping grouping,
                      size_t limit)
{
    uint64_t elsewhere[DATA_MISS_COUNT];
    find_elsewhere(page->recording, groups, elsewhere);
    int width = (int)strlen(cost_event_names[EVENT_D1MR]);
    for (unsigned kind = 0; kind < DATA_MISS_COUNT; kind++)
        width = (int)max_u64(width, width_of(groups->in_blocks[kind] + elsewhere[kind]));
    page_plain(page, "\n");
    for (enum data_miss_kind kind = 0; kind < DATA_MISS_COUNT; kind++)
        page_format(page, INK_FAINT, "%*s  ", width, cost_event_names[data_miss_event(kind)]);
    page_format(page, INK_FAINT, "allocation site, and field\n");
    VECTOR_EACH (group, VECTOR_FIRST(&groups->groups, limit))
        print_group(page, groups, group, grouping, width);
    print_misses(page, elsewhere, width);
    page_plain(page,
               "in no heap block: stacks, globals, mappings and the allocator's own memory\n");
    if (limit < groups->groups.count)
        page_plain(page, "\n... and %s.\n",
                   text_counted(groups->groups.count - limit, "more site").text);
}

void events_json_misses(struct json *json, const uint64_t counts[DATA_MISS_COUNT])
{
    json_begin_object(json, "events");
    for (enum data_miss_kind kind = 0; kind < DATA_MISS_COUNT; kind++)
        json_number(json, cost_event_names[data_miss_event(kind)], counts[kind]);
    json_end_object(json);
}

void events_json_data(struct json *json, const struct recording *recording,
                      const struct miss_groups *groups, struct grouping grouping, size_t limit)
{
    SCOPED(stack_json_deinit) struct stack_json stacks = {recording, .grouping = grouping};
    events_json_caches(json, &recording->costs.simulation);
    JSON_EACH (json, "sites", group, VECTOR_FIRST(&groups->groups, limit)) {
        stack_json_members(&stacks, json, group->place);
        events_json_misses(json, group->counts);
        JSON_OBJECTS (json, "fields", i, range_size(group->parts)) {
            const struct data_miss *part = &groups->parts.items[group->parts.start + i];
            json_string(json, "type", recording_text(recording, part->type));
            json_string(json, "field", recording_text(recording, part->field));
            json_number_if(json, "offset", part->offset_plus_one, part->offset_plus_one - 1);
            events_json_misses(json, part->counts);
        }
    }
    uint64_t elsewhere[DATA_MISS_COUNT];
    find_elsewhere(recording, groups, elsewhere);
    json_begin_object(json, "elsewhere");
    events_json_misses(json, elsewhere);
    json_end_object(json);
}
