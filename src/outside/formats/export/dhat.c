/* The heap profile as Valgrind's dh_view.html reads it: version 2 of DHAT's JSON. */
#include "formats/export/export.h"

#include <limits.h>
#include <string.h>

#include "analysis/sites/advice.h"
#include "analysis/sites/distinct_names.h"
#include "analysis/sites/groups.h"
#include "analysis/sites/totals.h"
#include "formats/valgrind/valgrind_findings.h"
#include "recording/verdict.h"
#include "report/json.h"
#include "report/text.h"

/* The viewer calls a site short-lived if its blocks live no longer than this on average. It is
 * about one tick of the clock that lifetimes are measured by. */
enum {
    SHORT_LIFE_US = 1000
};

const char *const dhat_modes[] = {"heap", "copy", "ad-hoc", NULL};

/* Entry 0 is the viewer's own root. */
struct frame_table {
    const struct valgrind_style *style; /* or NULL */
    struct text_vector texts;
    struct map by_key;
    struct arena arena;
};

static void frame_table_deinit(struct frame_table *table)
{
    text_vector_deinit(&table->texts);
    map_deinit(&table->by_key);
    arena_deinit(&table->arena);
}

/* @text is static. */
static uint32_t add_word(struct frame_table *table, const char *text)
{
    uint32_t index = map_intern(&table->by_key, (uintptr_t)text, NO_INDEX, table->texts.count);
    if (index == table->texts.count)
        text_vector_push(&table->texts, text);
    return index;
}

static uint32_t add_frame(struct frame_table *table, const struct recording *recording,
                          struct stack_place place)
{
    uint32_t location = recording->stacks.items[place.stack].location;
    uint32_t index = map_intern(&table->by_key, location, place.position, table->texts.count);
    if (index == table->texts.count) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        valgrind_append_styled_frame(&text, recording, place,
                                     table->style ?: &(struct valgrind_style){0});
        text_vector_push(&table->texts, arena_string(&table->arena, text.items, text.count));
    }
    return index;
}

static uint32_t add_allocator(struct frame_table *table, const char *name)
{
    size_t count = table->texts.count;
    uint32_t index = add_word(table, name);
    if (table->style && index == count) {
        AUTO(free) char *text = memory_format("0x0: %s (in dowse)", name);
        table->texts.items[index] = arena_string(&table->arena, text, strlen(text));
    }
    return index;
}

static void write_stack(struct json *json, const struct recording *recording, uint32_t stack,
                        struct frame_table *table)
{
    const struct valgrind_style whole = {.shows_below_main = true};
    struct valgrind_walk walk = {{stack, 0}, UINT_MAX, table->style ?: &whole};
    for (struct stack_place place; valgrind_walk_next(&walk, recording, &place);)
        json_number(json, NULL, add_frame(table, recording, place));
    if (!table->style && stack_end_name(walk.place.stack))
        json_number(json, NULL, add_word(table, stack_end_name(walk.place.stack)));
}

/* A negative number repeats the count that follows it. The viewer shows the highest as infinite. */
static void write_accesses(struct json *json, const struct recording *recording,
                           const struct site *site)
{
    json_number(json, "rb", site->usage.read_bytes);
    json_number(json, "wb", site->usage.written_bytes);
    struct range rows = usage_offsets_of(&recording->usage, site->stack);
    if (rows.start == rows.end)
        return;
    json_begin_array(json, "acc");
    for (size_t i = rows.start; i < rows.end; i++) {
        const struct offset_use *row = &recording->usage.offsets.items[i];
        if (row->bytes > 1)
            json_signed(json, NULL, -(int64_t)row->bytes);
        json_number(json, NULL, min_u64(row->reads + row->writes, UINT16_MAX));
    }
    json_end_array(json);
}

static void write_lives(struct json *json, const struct recording *recording,
                        const struct site *site)
{
    json_number(json, "tl", recording->usage.is_counted ? site->usage.lifetime : site->lifetime_us);
    json_number(json, "mb", site->maximum.bytes);
    json_number(json, "mbk", site->maximum.blocks);
    json_number(json, "gb", site->peak.bytes);
    json_number(json, "gbk", site->peak.blocks);
    json_number(json, "eb", site->end.bytes);
    json_number(json, "ebk", site->end.blocks);
    if (recording->usage.is_counted)
        write_accesses(json, recording, site);
}

static void write_point(struct json *json, const struct recording *recording,
                        enum usage_subject subject, const struct site *site,
                        struct frame_table *table)
{
    json_number(json, "tb", site->total.bytes);
    json_number(json, "tbk", site->total.blocks);
    if (subject == USAGE_OF_BLOCKS)
        write_lives(json, recording, site);
    json_begin_array(json, "fs");
    if (site->allocator != NO_INDEX && subject != USAGE_OF_EVENTS)
        json_number(json, NULL, add_allocator(table, allocator_names[site->allocator]));
    write_stack(json, recording, site->stack, table);
    json_end_array(json);
}

static void write_header(struct json *json, const struct recording *recording,
                         enum usage_subject subject)
{
    static const char *const verbs[] = {"Allocated", "Copied", "Occurred"};
    SCOPED(buffer_deinit) struct buffer command = {0};
    text_append_command(&command, recording);
    /* The command is the only free text that the viewer shows. */
    SCOPED(strings_deinit) struct strings gaps = verdict_in_brief(recording);
    VECTOR_EACH (sentence, &gaps.texts)
        text_format_safe(&command, " # %s", *sentence);
    json_number(json, "dhatFileVersion", 2);
    json_string(json, "mode", dhat_modes[subject]);
    json_string(json, "verb", verbs[subject]);
    json_bool(json, "bklt", subject == USAGE_OF_BLOCKS);
    const struct heap_usage *usage = &recording->usage;
    json_bool(json, "bkacc", usage->is_counted && subject == USAGE_OF_BLOCKS);
    if (subject == USAGE_OF_EVENTS) {
        json_string(json, "bu", "unit");
        json_string(json, "bsu", "units");
        json_string(json, "bksu", "events");
    }
    json_string(json, "tu", usage->is_counted ? "instrs" : "µs");
    json_string(json, "Mtu", usage->is_counted ? "Minstr" : "s");
    json_string(json, "cmd", buffer_text(&command));
    json_number(json, "pid", recording->process.pid);
    if (subject == USAGE_OF_BLOCKS) {
        json_number(json, "tuth", usage->is_counted ? ADVICE_SHORT_LIFE : SHORT_LIFE_US);
        json_number(json, "tg", usage->is_counted ? usage->peak_time : recording->peak_time_us);
    }
    json_number(json, "te",
                usage->is_counted ? usage->instructions : recording->process.duration_us);
}

void dhat_write_subject(FILE *out, const struct recording *recording, enum usage_subject subject,
                        const struct valgrind_style *style)
{
    /* The viewer refuses two points with the same frames, so threads are added up. */
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, true);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &roles, .grouping = WHOLE_STACKS};
    const struct site_vector *sites =
        subject == USAGE_OF_BLOCKS ? &recording->sites : &recording->copy_sites;
    VECTOR_EACH (site, sites)
        if (!site_is_placeholder(site))
            grouper_add(&grouper, group_of_site(site));

    SCOPED(frame_table_deinit) struct frame_table table = {.style = style};
    add_word(&table, "[root]");
    struct json *json = &(struct json){.out = out};
    json_begin_object(json, NULL);
    write_header(json, recording, subject);
    JSON_EACH (json, "pps", group, &grouper.groups)
        write_point(json, recording, subject, &group->sum, &table);
    json_strings(json, "ftbl", &table.texts);
    json_end_object(json);
}

void dhat_write(FILE *out, const struct recording *recording)
{
    dhat_write_subject(out, recording, USAGE_OF_BLOCKS, NULL);
}
