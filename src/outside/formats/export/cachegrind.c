/* Cachegrind's profile format, for cg_annotate, cg_diff and cg_merge. */
#include "formats/export/export.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/costs/cost_rows.h"
#include "analysis/sites/distinct_names.h"
#include "recording/verdict.h"
#include "report/text.h"

/** Inlined code has its own file and line, and the function that it is inlined into. */
struct line_cost {
    uint32_t file, function, line;
    struct event_counts counts;
};

DEFINE_VECTOR(line_cost_vector, struct line_cost)

/* A line break in a name would start a line of the format. */
void export_write_safe(FILE *out, const char *before, const char *text)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, text ?: "???");
    fprintf(out, "%s%s", before, buffer_text(&safe));
}

/* In C++, `.isra.0.cold` reads ` [clone .isra.0] [clone .cold]`. */
static void append_clones(struct buffer *out, const char *symbol)
{
    for (const char *clone = strchr(symbol, '.'); clone && *clone == '.';) {
        const char *end = clone;
        do
            end += 1 + strcspn(end + 1, ".@");
        while (*end == '.' && isdigit((unsigned char)end[1]));
        buffer_format(out, " [clone %.*s]", (int)(end - clone), clone);
        clone = end;
    }
}

uint32_t export_valgrinds_name(const struct recording *recording, struct stack_place place,
                               struct strings *strings)
{
    const char *name = place_name(recording, place) ?: "???";
    const char *symbol = recording_text(recording, place_function(recording, place)->symbol) ?: "";
    const char *suffix = after_prefix(symbol, name);
    if (strcmp(name, "__libc_start_call_main") == 0)
        return strings_intern(strings, "(below main)");
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "%s", suffix && strchr(".@", *suffix) ? symbol : name);
    if (starts_with(symbol, "_Z") && strchr(name, '(') && !strchr(symbol, '$'))
        append_clones(&text, symbol);
    return strings_intern(strings, buffer_text(&text));
}

/* Ends the line. */
static void write_counts(FILE *out, const struct costs *costs, const struct event_counts *counts)
{
    for (enum cost_event event = 0; event < EVENT_COUNT; event++)
        if (simulation_counts(&costs->simulation, event))
            fprintf(out, " %" PRIu64, counts->of[event]);
    fputc('\n', out);
}

static void write_head(FILE *out, const struct recording *recording)
{
    const struct simulation *simulation = &recording->costs.simulation;
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++)
        if (simulation->parts & SIMULATES_CACHES)
            fprintf(out, "desc: %s cache:         %s\n", cache_level_names[level],
                    text_cache_shape(simulation->caches[level]).text);
    SCOPED(strings_deinit) struct strings gaps = verdict_in_brief(recording);
    VECTOR_EACH (sentence, &gaps.texts) {
        export_write_safe(out, "desc: Warning: ", *sentence);
        fputc('\n', out);
    }
    fputs("cmd:", out);
    VECTOR_EACH (argument, &recording->process.arguments)
        export_write_safe(out, " ", recording_text(recording, *argument));
    fputs(recording->process.arguments.count ? "\nevents:" : " ???\nevents:", out);
    for (enum cost_event event = 0; event < EVENT_COUNT; event++)
        if (simulation_counts(simulation, event))
            fprintf(out, " %s", cost_event_names[event]);
    fputc('\n', out);
}

static int compare_lines(const void *first, const void *second)
{
    const struct line_cost *a = first, *b = second;
    return compare_u64(a->file, b->file)
               ?: compare_u64(a->function, b->function)
               ?: compare_u64(a->line, b->line);
}

static uint32_t name_at(struct distinct_names *names, uint32_t stack, bool as_valgrind)
{
    struct stack_place place = cost_outer_place(names->recording, stack);
    if (!as_valgrind)
        return distinct_names_get(names, place);
    return ends_with(place_name(names->recording, place) ?: "", "@plt")
               ? strings_intern(&names->strings, "???")
               : export_valgrinds_name(names->recording, place, &names->strings);
}

static void sum_lines(struct distinct_names *names, bool as_valgrind,
                      struct line_cost_vector *lines)
{
    const struct recording *recording = names->recording;
    SCOPED(map_deinit) struct map known = {0};
    VECTOR_EACH (cost, &recording->costs.instructions) {
        const struct frame *frame = place_frame(recording, (struct stack_place){cost->stack, 0});
        struct line_cost fresh = {frame->file, name_at(names, cost->stack, as_valgrind),
                                  .line = frame->line};
        struct line_cost *line = line_cost_vector_intern(
            lines, &known, (uint64_t)fresh.file << 32 | fresh.function, fresh.line, fresh);
        event_counts_add_instruction(&line->counts, &recording->costs, cost);
    }
    VECTOR_SORT(lines, compare_lines);
}

static void write_profile(FILE *out, const struct recording *recording, bool as_valgrind)
{
    SCOPED(distinct_names_deinit)
    struct distinct_names names = distinct_names_init_generic(recording);
    SCOPED(line_cost_vector_deinit) struct line_cost_vector lines = {0};
    sum_lines(&names, as_valgrind, &lines);
    write_head(out, recording);
    VECTOR_EACH (line, &lines) {
        bool has_new_file = line == lines.items || line[-1].file != line->file;
        if (has_new_file) {
            export_write_safe(out, "fl=", recording_text(recording, line->file));
            fputc('\n', out);
        }
        if (has_new_file || line[-1].function != line->function) {
            export_write_safe(out, "fn=", strings_get(&names.strings, line->function));
            fputc('\n', out);
        }
        fprintf(out, "%u", line->line);
        write_counts(out, &recording->costs, &line->counts);
    }
    struct event_counts totals = costs_totals(&recording->costs);
    fputs("summary:", out);
    write_counts(out, &recording->costs, &totals);
}

void cachegrind_write(FILE *out, const struct recording *recording)
{
    write_profile(out, recording, false);
}

void cachegrind_write_as_valgrind(FILE *out, const struct recording *recording)
{
    write_profile(out, recording, true);
}
