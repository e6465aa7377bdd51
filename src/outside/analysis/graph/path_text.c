#include "analysis/graph/path_text.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/function_name.h"

enum {
    MOST_ALTERNATIVES = 6,
    MOST_LOOP_STEPS = 6,
    NAME_BYTES = 60
};

static const char arrow[] = " -> ";

void object_append_name(const struct inspection *inspection, struct buffer *out, uint32_t object)
{
    const struct snapshot *snapshot = inspection->snapshot;
    const char *type = object_type_name(inspection->recording, snapshot_type(snapshot, object));
    const struct origin_line *line =
        classes_line(&inspection->classes, snapshot_site(snapshot, object));
    buffer_format(out, "%s",
                  type
                      ?: line ? "block from "
                              : snapshot_untyped_name(snapshot, object));
    if (!type && line)
        place_append_name(inspection->recording, line->place, out);
}

/* The constructors of the standard libraries are known by their bare names. */
static void append_short_name(const struct inspection *inspection, struct buffer *out,
                              uint32_t object)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    object_append_name(inspection, &name, object);
    const char *text = buffer_text(&name);
    if (!snapshot_is_closure(inspection->snapshot, object)) {
        name_shorten(out, text, NAME_BYTES);
        return;
    }
    if (starts_with(text, "GHC.") || starts_with(text, "Data.")) {
        static const char letters[] =
            "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_'";
        for (size_t length;
             (length = strspn(text, letters)) && text[length] == '.' && text[length + 1];)
            text += length + 1;
    }
    buffer_format(out, "%s", text);
}

void step_append_pointer(const struct recording *recording, struct buffer *out, uint32_t step)
{
    if (step < STEP_OFFSET)
        buffer_format(out, "%s", step ? recording_text(recording, step) : "?");
    else if (step < STEP_ELEMENT)
        buffer_format(out, "[+%" PRIu64 "]", (step - STEP_OFFSET) * UINT64_C(8));
    else
        buffer_format(out, "%s",
                      step == STEP_ELEMENT   ? "[i]"
                      : step == STEP_UNKNOWN ? "[?]"
                                             : "...");
}

static bool names_target(const struct inspection *inspection, uint32_t step, uint32_t object)
{
    return step == STEP_FROM_CLOSURE || snapshot_is_closure(inspection->snapshot, object);
}

void step_append(const struct inspection *inspection, struct buffer *out, uint32_t step,
                 uint32_t object, bool is_first)
{
    if (is_first && step == STEP_INDIRECT) {
        buffer_push(out, '(');
        append_short_name(inspection, out, object);
        buffer_push(out, ')');
        return;
    }
    bool is_named = names_target(inspection, step, object);
    if (step != STEP_FROM_CLOSURE && !(is_named && step == STEP_INDIRECT))
        step_append_pointer(inspection->recording, out, step);
    if (is_named) {
        buffer_format(out, "%s", arrow);
        append_short_name(inspection, out, object);
    }
}

static uint32_t intern_step(struct path_writer *writer, uint32_t step, uint32_t object)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    step_append(writer->shapes->inspection, &text, step, object, false);
    return strings_intern(&writer->texts, buffer_text(&text));
}

static bool contains(const uint32_t *texts, size_t count, uint32_t text)
{
    for (size_t i = 0; i < count; i++)
        if (texts[i] == text)
            return true;
    return false;
}

/* The ways round one place in a path. One more than are shown means "and others". */
struct ways {
    uint32_t count;
    uint32_t texts[MOST_ALTERNATIVES + 1];
};

static void ways_add(struct ways *ways, uint32_t text)
{
    if (ways->count <= MOST_ALTERNATIVES && !contains(ways->texts, ways->count, text))
        ways->texts[ways->count++] = text;
}

static int compare_texts(const void *left, const void *right, void *texts)
{
    return strcmp(strings_get(texts, *(const uint32_t *)left),
                  strings_get(texts, *(const uint32_t *)right));
}

static void append_ways(struct path_writer *writer, struct buffer *out, struct ways ways)
{
    if (!ways.count)
        return;
    size_t shown = min_u64(ways.count, MOST_ALTERNATIVES), skipped = strlen(arrow);
    qsort_r(ways.texts, shown, sizeof *ways.texts, compare_texts, &writer->texts);
    for (size_t i = 0; i < shown; i++)
        skipped = starts_with(strings_get(&writer->texts, ways.texts[i]), arrow) ? skipped : 0;
    buffer_format(out, "%s(", skipped ? arrow : "");
    for (size_t i = 0; i < shown; i++)
        buffer_format(out, "%s%s",
                      !i        ? ""
                      : skipped ? " | "
                                : "|",
                      strings_get(&writer->texts, ways.texts[i]) + skipped);
    buffer_format(out, "%s)*", shown == ways.count ? "" : skipped ? " | ..." : "|...");
}

/* The loops of @shape that take one step. Says whether it has others. */
static bool add_short_loops(struct path_writer *writer, uint32_t shape, struct ways *ways)
{
    const struct shapes *shapes = writer->shapes;
    bool has_others = false;
    for (uint32_t i = shapes->all.items[shape].first_loop;
         i != NO_INDEX && ways->count <= MOST_ALTERNATIVES; i = shapes->loops.items[i].next) {
        const struct loop *loop = &shapes->loops.items[i];
        has_others |= loop->from != shape;
        if (loop->from != shape)
            continue;
        uint32_t text = intern_step(writer, loop->step, shapes->all.items[shape].example);
        if (*strings_get(&writer->texts, text))
            ways_add(ways, text);
    }
    return has_others;
}

/* A longer loop, with the short loops of the shapes on its way. If one of its steps is a way round
 * already, as in a tree with several kinds of node, each of them becomes one. */
static void add_long_loop(struct path_writer *writer, uint32_t shape, const struct loop *loop,
                          struct ways *ways)
{
    const struct path_shape *all = writer->shapes->all.items;
    uint32_t count = all[loop->from].depth - all[shape].depth, passed[MOST_LOOP_STEPS];
    if (count >= MOST_LOOP_STEPS) {
        ways_add(ways, strings_intern(&writer->texts, "..."));
        return;
    }
    passed[count] = shape;
    for (uint32_t i = count, at = loop->from; i--; at = all[at].parent)
        passed[i] = at;
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct ways parts = {0};
    for (uint32_t i = 0; i <= count; i++) {
        const struct path_shape *next = &all[passed[i]];
        uint32_t step = intern_step(writer, i < count ? next->step : loop->step, next->example);
        struct ways inner = {0};
        if (i < count && add_short_loops(writer, passed[i], &inner))
            ways_add(&inner, strings_intern(&writer->texts, "..."));
        if (*strings_get(&writer->texts, step))
            ways_add(&parts, step);
        for (uint32_t j = 0; j < inner.count; j++)
            ways_add(&parts, inner.texts[j]);
        if (!contains(inner.texts, inner.count, step))
            buffer_format(&text, "%s", strings_get(&writer->texts, step));
        append_ways(writer, &text, inner);
    }
    bool is_split = parts.count == 1;
    for (uint32_t i = 0; i < parts.count; i++)
        is_split |= contains(ways->texts, ways->count, parts.texts[i]);
    for (uint32_t i = 0; is_split && i < parts.count; i++)
        ways_add(ways, parts.texts[i]);
    if (!is_split && parts.count)
        ways_add(ways, strings_intern(&writer->texts, buffer_text(&text)));
}

static struct ways ways_of(struct path_writer *writer, uint32_t shape)
{
    const struct shapes *shapes = writer->shapes;
    struct ways ways = {0};
    if (shapes->all.items[shape].first_loop == NO_INDEX)
        return ways;
    uint32_t place = map_intern(&writer->loop_lists, shape, 0, writer->loops.count);
    if (place < writer->loops.count) {
        memcpy(&ways, &writer->loops.items[place], sizeof ways);
        return ways;
    }
    add_short_loops(writer, shape, &ways);
    for (uint32_t i = shapes->all.items[shape].first_loop;
         i != NO_INDEX && ways.count <= MOST_ALTERNATIVES; i = shapes->loops.items[i].next)
        if (shapes->loops.items[i].from != shape)
            add_long_loop(writer, shape, &shapes->loops.items[i], &ways);
    buffer_append(&writer->loops, &ways, sizeof ways);
    return ways;
}

bool object_is_in_own_box(const struct inspection *inspection, uint32_t box, uint32_t object)
{
    const struct snapshot *snapshot = inspection->snapshot;
    if (!snapshot_is_closure(snapshot, object) || !snapshot_is_closure(snapshot, box) ||
        !snapshot_type(snapshot, box)->constructor || snapshot_type(snapshot, object)->constructor)
        return false;
    SCOPED(buffer_deinit) struct buffer outer = {0}, inner = {0};
    append_short_name(inspection, &outer, box);
    append_short_name(inspection, &inner, object);
    return strcmp(buffer_text(&outer), buffer_text(&inner)) == 0;
}

/* A step that the loop before or after it can also take is left to the loop, and the two loops
 * become one. A last step by an offset is kept, as it may be all that tells what it leads to. */
static void append_shape(struct path_writer *writer, struct buffer *out, uint32_t index,
                         struct ways *open)
{
    const struct inspection *inspection = writer->shapes->inspection;
    const struct path_shape *shape = &writer->shapes->all.items[index];
    struct ways own = ways_of(writer, index);
    uint32_t step = shape->step;
    if (shape->depth == 1) {
        bool is_split = step != STEP_INDIRECT && names_target(inspection, step, shape->example);
        if (!is_split) {
            step_append(inspection, out, step, shape->example, true);
            *open = own;
            return;
        }
        step_append_pointer(inspection->recording, out, step);
        step = STEP_FROM_CLOSURE;
    }
    uint32_t text = intern_step(writer, step, shape->example);
    bool is_repeat =
        (shape->depth > 1 &&
         object_is_in_own_box(inspection, writer->shapes->all.items[shape->parent].example,
                              shape->example)) ||
        (contains(open->texts, open->count, text) &&
         (own.count || step < STEP_OFFSET || step == STEP_FROM_CLOSURE));
    if (!is_repeat && *strings_get(&writer->texts, text)) {
        append_ways(writer, out, *open);
        *open = (struct ways){0};
        if (!contains(own.texts, own.count, text))
            buffer_format(out, "%s", strings_get(&writer->texts, text));
    }
    for (uint32_t i = 0; i < own.count; i++)
        ways_add(open, own.texts[i]);
}

static void append_down_to(struct path_writer *writer, struct buffer *out, uint32_t shape,
                           uint32_t depth, struct ways *open)
{
    const struct path_shape *last = &writer->shapes->all.items[shape];
    if (last->depth > depth)
        append_down_to(writer, out, last->parent, depth, open);
    append_shape(writer, out, shape, open);
}

void path_append(struct path_writer *writer, struct buffer *out, uint32_t shape, uint32_t depth)
{
    struct ways open = {0};
    append_down_to(writer, out, shape, depth, &open);
    append_ways(writer, out, open);
}

const char *path_text(struct path_writer *writer, uint32_t shape, uint32_t depth)
{
    writer->latest.count = 0;
    path_append(writer, &writer->latest, shape, depth);
    return buffer_text(&writer->latest);
}

bool path_is_linear(struct path_writer *writer, uint32_t shape)
{
    const struct shapes *shapes = writer->shapes;
    size_t loop_count = 0;
    for (; shape != NO_INDEX; shape = shapes->all.items[shape].parent) {
        uint32_t loop = shapes->all.items[shape].first_loop;
        if (loop != NO_INDEX)
            loop_count += shapes->loops.items[loop].next == NO_INDEX ? 1 : 2;
    }
    return loop_count <= 1;
}

void path_writer_deinit(struct path_writer *writer)
{
    strings_deinit(&writer->texts);
    map_deinit(&writer->loop_lists);
    buffer_deinit(&writer->loops);
    buffer_deinit(&writer->latest);
}
