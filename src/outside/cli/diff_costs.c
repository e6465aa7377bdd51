/* `dowse diff` for two recordings of `dowse calls`. */
#include "cli/reading.h"

#include <string.h>

#include "analysis/costs/cost_changes.h"
#include "report/costs/costs_report.h"
#include "report/costs/events_report.h"
#include "report/profile/recording_json.h"
#include "report/profile/summary.h"

enum {
    TEXT_ROWS = 20,
    COLUMNS = 15
};

static void side_init(struct cost_side *side, const struct reading *reading, enum cost_event event)
{
    *side = (struct cost_side){.recording = reading->recording};
    AUTO(free) bool *selected = reading_select_costs(reading, NULL, GRAIN_FUNCTION);
    struct cost_query query = {GRAIN_FUNCTION, event, .selected = selected};
    cost_rows_build(side->recording, &query, &side->rows);
    side->events = cost_rows_events(side->recording, query, UINT32_MAX, side->rows.count);
    cost_rows_sort(&side->rows, COST_BY_ADDRESS);
    side->total = VECTOR_SUM(row, &side->rows, row->self);
}

static void side_deinit(struct cost_side *side)
{
    cost_row_vector_deinit(&side->rows);
    free(side->events);
}

static struct event_counts totals_of_side(const struct cost_side *side)
{
    struct event_counts totals = {0};
    for (size_t i = 0; i < side->rows.count; i++)
        for (enum cost_event event = 0; event < EVENT_COUNT; event++)
            totals.of[event] += side->events[i].self.of[event];
    return totals;
}

/* Misses in caches of different shapes say nothing of the program. */
static bool is_comparable(const struct recording *old, const struct recording *new,
                          enum cost_event event)
{
    const struct simulation *a = &old->costs.simulation, *b = &new->costs.simulation;
    return simulation_counts(a, event) && simulation_counts(b, event) &&
           (event == EVENT_IR || event >= EVENT_BC ||
            memcmp(a->caches, b->caches, sizeof a->caches) == 0);
}

static double percent_of(uint64_t old, uint64_t new)
{
    return old == new ? 0 : 100 * ((double)new - (double)old) / (double)old;
}

static void print_side(const struct reading *reading, const struct cost_side *side,
                       const char *title, enum cost_event event)
{
    SCOPED(page_deinit) struct page page = page_init(reading->recording, &reading->style);
    page_format(&page, INK_STRONG, "%s  ", title);
    summary_append_command(&page);
    page_plain(&page, ": %s%s\n", events_amount(side->total, event).text,
               reading->filter ? " in what matches" : "");
    page_warnings(&page);
    page_write(&page, stdout);
}

/* A page names the functions of one recording, so each run of rows from one side is a page. */
static const struct cost_change *print_changes(const struct reading *reading,
                                               const struct cost_change *change,
                                               const struct cost_change *end)
{
    SCOPED(page_deinit) struct page page = page_init(reading->recording, &reading->style);
    for (bool is_new = change->new; change < end && (change->new != NULL) == is_new; change++) {
        const struct cost_row none = {0}, *old = change->old ?: &none, *new = change->new ?: &none;
        page_format(&page, cost_change_self(change) > 0 ? INK_BAD : INK_GOOD, "%*s ", COLUMNS,
                    text_change(cost_change_self(change)).text);
        page_plain(&page, "%*s %*s %*s  ", COLUMNS, text_count(old->self).text, COLUMNS,
                   text_count(new->self).text, COLUMNS,
                   old->calls == new->calls ? ""
                                            : text_change((int64_t)(new->calls - old->calls)).text);
        page_frame(&page, is_new ? new->place : old->place, GRAIN_FUNCTION, INK_PLAIN);
        page_plain(&page, "\n");
    }
    page_write(&page, stdout);
    return change;
}

static const char *noun_of(enum cost_event event)
{
    return event == EVENT_IR ? "instructions" : cost_event_names[event];
}

static void print_total_change(uint64_t old, uint64_t new, enum cost_event event)
{
    printf("     %s %s (%+.2f%%)\n", text_change((int64_t)(new - old)).text, noun_of(event),
           percent_of(old, new));
}

static void print_text(const struct reading *const readings[2], const struct cost_side sides[2],
                       const struct cost_change_vector *changes, enum cost_event event)
{
    print_side(readings[0], &sides[0], "Old", event);
    print_side(readings[1], &sides[1], "New", event);
    print_total_change(sides[0].total, sides[1].total, event);
    struct event_counts old = totals_of_side(&sides[0]), new = totals_of_side(&sides[1]);
    for (enum cost_event other = 0; other < EVENT_COUNT; other++)
        if (other != event && old.of[other] != new.of[other] &&
            is_comparable(sides[0].recording, sides[1].recording, other))
            print_total_change(old.of[other], new.of[other], other);
    size_t shown = min_u64(changes->count, reading_limit(readings[1], TEXT_ROWS));
    if (!shown)
        return;
    printf("\n%*s %*s %*s %*s  function\n", COLUMNS, "change", COLUMNS, "old self", COLUMNS,
           "new self", COLUMNS, "calls");
    for (const struct cost_change *change = changes->items; change < changes->items + shown;)
        change = print_changes(readings[change->new != NULL], change, changes->items + shown);
    if (shown < changes->count)
        printf("\n... and %s more.\n", text_count(changes->count - shown).text);
}

static void write_figures(struct json *json, const char *key, const struct cost_side *side,
                          const struct cost_row *row)
{
    json_begin_object(json, key);
    json_number(json, "self", row ? row->self : 0);
    json_number(json, "inclusive", row ? row->inclusive : 0);
    json_number(json, "calls", row ? row->calls : 0);
    events_json(json, "events", &side->recording->costs.simulation,
                row ? &side->events[row->number].self : &(struct event_counts){0});
    json_end_object(json);
}

static void print_json(const struct cost_side sides[2], const struct cost_change_vector *changes,
                       size_t limit, enum cost_event event)
{
    struct json *json = &(struct json){.out = stdout};
    json_begin_object(json, NULL);
    json_string(json, "event", cost_event_names[event]);
    for (unsigned i = 0; i < 2; i++) {
        recording_json_begin(json, i ? "new" : "old", sides[i].recording);
        json_number(json, "total", sides[i].total);
        struct event_counts totals = totals_of_side(&sides[i]);
        events_json(json, "events", &sides[i].recording->costs.simulation, &totals);
        json_end_object(json);
    }
    json_signed(json, "change", (int64_t)(sides[1].total - sides[0].total));
    JSON_EACH (json, "functions", change, VECTOR_FIRST(changes, limit)) {
        costs_json_place(json, sides[change->new != NULL].recording,
                         (change->new ?: change->old)->place, GRAIN_FUNCTION);
        json_signed(json, "change", cost_change_self(change));
        write_figures(json, "old", &sides[0], change->old);
        write_figures(json, "new", &sides[1], change->new);
    }
    json_end_object(json);
}

struct error *diff_costs(const struct reading *old, const struct reading *new,
                         enum cost_event event, double most_percent)
{
    const struct reading *const readings[] = {old, new};
    for (unsigned i = 0; i < 2; i++)
        if (!readings[i]->recording->costs.are_counted)
            return error_new("%s has no instruction counts to compare: 'dowse calls -- PROGRAM' "
                             "records them",
                             readings[i]->style.path);
    struct error *error = reading_require_event(old, event) ?: reading_require_event(new, event);
    if (error || !is_comparable(old->recording, new->recording, event))
        return error
                   ?: error_new("%s and %s have caches of different shapes: give both runs the "
                                "same --cache-size",
                                old->style.path, new->style.path);
    struct cost_side sides[2];
    side_init(&sides[0], old, event);
    side_init(&sides[1], new, event);
    SCOPED(cost_change_vector_deinit) struct cost_change_vector changes = {0};
    cost_changes_find(&sides[0], &sides[1], &changes);
    if (new->json)
        print_json(sides, &changes, reading_limit(new, 0), event);
    else
        print_text(readings, sides, &changes, event);
    fflush(stdout);
    double percent = percent_of(sides[0].total, sides[1].total);
    side_deinit(&sides[0]);
    side_deinit(&sides[1]);
    return most_percent >= 0 && percent > most_percent
               ? error_new("the %s rose by %.2f%%, and --fail-above allows %g%%", noun_of(event),
                           percent, most_percent)
               : NULL;
}
