/* Callgrind's profile format, for callgrind_annotate and KCachegrind. */
#include "formats/export/callgrind.h"

#include <inttypes.h>

#include "analysis/costs/cost_rows.h"
#include "analysis/sites/distinct_names.h"
#include "formats/export/export.h"
#include "recording/verdict.h"
#include "report/text.h"

/** The format numbers objects, files and functions separately, and names each at its first use. */
enum space {
    SPACE_OBJECT,
    SPACE_FILE,
    SPACE_FUNCTION
};

/* As in Callgrind, only a step that is shorter than this is written as one. */
enum {
    LONGEST_STEP = 100
};

/** What the style does not show is 0. */
struct callgrind_position {
    uint64_t offset, line;
};

/** One item of the costs. Those of one instruction with one `other` make one line. */
struct callgrind_row {
    uint32_t site;
    enum {
        ROW_OWN,
        ROW_CALL,
        ROW_JUMP
    } kind;
    uint32_t other; /* the callee or the target */
    const struct instruction_cost *instruction;
    const struct call_cost *call;
    const struct extra_cost *extra;
};

DEFINE_VECTOR(callgrind_row_vector, struct callgrind_row)

struct callgrind_writer {
    FILE *out;
    const struct recording *recording;
    const struct callgrind_style *style;
    struct distinct_names names;
    struct map defined;
    uint32_t *function_names; /* for each function: in `names`, or 0 if it never ran */
    uint32_t *function_files;
    uint32_t function, file; /* the current ones */
    /* Of the last line of a function's own costs, if every reader takes steps from there. */
    struct callgrind_position last;
    bool has_last;
};

static void write_name(struct callgrind_writer *writer, const char *key, enum space space,
                       uint32_t number, const char *text)
{
    /* An earlier part of the file has given the numbers other meanings. */
    bool is_numbered = writer->style->compresses_names && !writer->style->continues;
    fprintf(writer->out, "%s=", key);
    if (is_numbered)
        fprintf(writer->out, "(%u)", number + 1);
    if (!is_numbered || map_add(&writer->defined, number, space))
        export_write_safe(writer->out, is_numbered ? " " : "", text);
    fputc('\n', writer->out);
}

static void write_file(struct callgrind_writer *writer, const char *key, uint32_t file)
{
    write_name(writer, key, SPACE_FILE, file, recording_text(writer->recording, file));
}

static void write_function(struct callgrind_writer *writer, uint32_t function, bool is_callee)
{
    const struct recording *recording = writer->recording;
    uint32_t module = recording->functions.items[function].module;
    uint32_t path = module == NO_INDEX ? NO_STRING : recording->modules.items[module].path;
    write_name(writer, is_callee ? "cob" : "ob", SPACE_OBJECT, path,
               recording_text(recording, path));
    /* callgrind_annotate shortens the paths of "fl" and not of "cfi". With both, it takes a
     * function for two, and one of them gets the sum of its calls, which overlap in a recursion. */
    uint32_t file = writer->function_files[function];
    if (!is_callee || file != writer->file || file != writer->function_files[writer->function])
        write_file(writer, is_callee ? "cfi" : "fl", file);
    write_name(writer, is_callee ? "cfn" : "fn", SPACE_FUNCTION, function,
               strings_get(&writer->names.strings, writer->function_names[function]));
}

/* The readers add up functions of one name, even copies of one definition at two addresses. */
static void name_functions(struct callgrind_writer *writer)
{
    const struct recording *recording = writer->recording;
    SCOPED(map_deinit) struct map takers = {0};
    for (uint32_t stack = 0; stack < recording->stacks.count; stack++) {
        struct stack_place place = cost_outer_place(recording, stack);
        const struct frame *frame = place_frame(recording, place);
        if (writer->function_names[frame->function])
            continue;
        bool is_plain = writer->style->has_valgrinds_names && place_name(recording, place);
        uint32_t name = is_plain ? export_valgrinds_name(recording, place, &writer->names.strings)
                                 : distinct_names_get(&writer->names, place);
        while (!is_plain && !map_add(&takers, name, 0))
            name = strings_format(&writer->names.strings, "%s [0x%" PRIx64 "]",
                                  strings_get(&writer->names.strings, name),
                                  place_function(recording, place)->start);
        writer->function_names[frame->function] = name;
        writer->function_files[frame->function] = frame->file;
    }
}

/* Inlined code stands at the line that it is inlined at, so a function is one row of its file. */
static const struct frame *frame_at(const struct callgrind_writer *writer, uint32_t stack)
{
    return place_frame(writer->recording, cost_outer_place(writer->recording, stack));
}

static void move_to(struct callgrind_writer *writer, uint32_t stack)
{
    const struct frame *frame = frame_at(writer, stack);
    if (frame->function != writer->function) {
        fputc('\n', writer->out);
        write_function(writer, writer->function = frame->function, false);
        writer->file = writer->function_files[frame->function];
        writer->has_last = false;
    }
    if (frame->file != writer->file) {
        bool is_back = frame->file == writer->function_files[frame->function];
        write_file(writer, is_back ? "fe" : "fi", writer->file = frame->file);
    }
}

static struct callgrind_position position_of(const struct callgrind_writer *writer, uint32_t stack)
{
    const struct location *location =
        place_location(writer->recording, (struct stack_place){stack, 0});
    return (struct callgrind_position){writer->style->shows_instructions ? location->offset : 0,
                                       writer->style->shows_lines ? frame_at(writer, stack)->line
                                                                  : 0};
}

static bool is_same_position(struct callgrind_position a, struct callgrind_position b)
{
    return a.offset == b.offset && a.line == b.line;
}

/* False if the number is to be written in full. */
static bool write_step(const struct callgrind_writer *writer, uint64_t from, uint64_t to)
{
    int64_t step = (int64_t)(to - from);
    if (!writer->style->compresses_positions || !writer->has_last || !from ||
        step <= -LONGEST_STEP || step >= LONGEST_STEP)
        return false;
    if (step)
        fprintf(writer->out, "%+" PRId64, step);
    else
        fputc('*', writer->out);
    return true;
}

static void write_position(const struct callgrind_writer *writer, uint32_t stack)
{
    const struct callgrind_style *style = writer->style;
    struct callgrind_position position = position_of(writer, stack);
    if (style->shows_instructions && !write_step(writer, writer->last.offset, position.offset))
        fprintf(writer->out, "0x%" PRIx64, position.offset);
    if (style->shows_instructions && style->shows_lines)
        fputc(' ', writer->out);
    if (style->shows_lines && !write_step(writer, writer->last.line, position.line))
        fprintf(writer->out, "%" PRIu64, position.line);
}

/* The readers disagree on whether a step counts from the line that closes a call or a jump. */
static void write_target_and_site(struct callgrind_writer *writer, const struct callgrind_row *row)
{
    writer->has_last &= is_same_position(writer->last, position_of(writer, row->site));
    write_position(writer, row->other);
    fputc('\n', writer->out);
    write_position(writer, row->site);
}

const enum cost_event callgrind_events[EVENT_COUNT] = {
    EVENT_IR,   EVENT_DR,   EVENT_DW, EVENT_I1MR, EVENT_D1MR, EVENT_D1MW, EVENT_ILMR,
    EVENT_DLMR, EVENT_DLMW, EVENT_BC, EVENT_BCM,  EVENT_BI,   EVENT_BIM};

void callgrind_write_event_names(FILE *out, const struct costs *costs,
                                 const struct callgrind_style *style)
{
    static const char *const extras[EXTRA_COUNT] = {
        [EXTRA_FIRST_EVENT] = "Ge", "sysCount", "sysTime", "sysCpuTime"};
    for (unsigned i = 0; i < EVENT_COUNT; i++)
        if (simulation_counts(&costs->simulation, callgrind_events[i]))
            fprintf(out, " %s", cost_event_names[callgrind_events[i]]);
    for (unsigned extra = EXTRA_FIRST_EVENT; extra < EXTRA_COUNT; extra++)
        if (style->extras >> extra & 1)
            fprintf(out, " %s", extras[extra]);
}

void callgrind_write_figures(FILE *out, const struct costs *costs,
                             const struct callgrind_style *style,
                             const struct cost_figures *figures)
{
    for (unsigned i = 0; i < EVENT_COUNT; i++)
        if (simulation_counts(&costs->simulation, callgrind_events[i]))
            fprintf(out, " %" PRIu64, figures->events.of[callgrind_events[i]]);
    for (unsigned extra = EXTRA_FIRST_EVENT; extra < EXTRA_COUNT; extra++)
        if (style->extras >> extra & 1)
            fprintf(out, " %" PRIu64, figures->extras[extra]);
}

static void end_line_with(const struct callgrind_writer *writer, const struct cost_figures *figures)
{
    callgrind_write_figures(writer->out, &writer->recording->costs, writer->style, figures);
    fputc('\n', writer->out);
}

static void write_own(struct callgrind_writer *writer, uint32_t stack,
                      const struct cost_figures *figures)
{
    write_position(writer, stack);
    end_line_with(writer, figures);
    writer->last = position_of(writer, stack);
    writer->has_last = true;
}

/* callgrind_annotate takes the cost of a call with a count of 0 for the caller's own. */
static void write_call(struct callgrind_writer *writer, const struct callgrind_row *row,
                       uint64_t calls, const struct cost_figures *figures)
{
    write_function(writer, frame_at(writer, row->other)->function, true);
    fprintf(writer->out, "calls=%" PRIu64 " ", max_u64(calls, 1));
    write_target_and_site(writer, row);
    end_line_with(writer, figures);
}

static void write_jump(struct callgrind_writer *writer, const struct callgrind_row *row,
                       uint64_t taken, uint64_t runs)
{
    const struct frame *target = frame_at(writer, row->other);
    if (target->file != writer->file)
        write_file(writer, "jfi", target->file);
    if (target->function != writer->function)
        write_name(writer, "jfn", SPACE_FUNCTION, target->function,
                   strings_get(&writer->names.strings, writer->function_names[target->function]));
    if (row->extra->is_conditional && taken < runs)
        fprintf(writer->out, "jcnd=%" PRIu64 "/%" PRIu64 " ", taken, runs);
    else
        fprintf(writer->out, "jump=%" PRIu64 " ", taken);
    write_target_and_site(writer, row);
    fputc('\n', writer->out);
}

static int compare_rows(const void *left, const void *right)
{
    const struct callgrind_row *a = left, *b = right;
    return compare_u64(a->site, b->site) ?: compare_u64(a->kind, b->kind) ?: compare_u64(a->other, b->other);
}

static void add_row(struct callgrind_row_vector *rows, const struct callgrind_style *style,
                    uint32_t thread, struct callgrind_row row)
{
    if (row.site != NO_INDEX && (style->thread == NO_INDEX || style->thread == thread))
        callgrind_row_vector_push(rows, row);
}

static struct callgrind_row_vector list_rows(const struct costs *costs,
                                             const struct callgrind_style *style)
{
    struct callgrind_row_vector rows = {0};
    VECTOR_EACH (cost, &costs->instructions)
        add_row(&rows, style, cost->thread,
                (struct callgrind_row){cost->stack, ROW_OWN, NO_INDEX, .instruction = cost});
    VECTOR_EACH (call, &costs->calls)
        add_row(&rows, style, call->thread,
                (struct callgrind_row){call->site, ROW_CALL, call->callee, .call = call});
    VECTOR_EACH (extra, &costs->extras) {
        struct callgrind_row row = {extra->site, ROW_JUMP, extra->other, .extra = extra};
        if (extra->kind != EXTRA_JUMPS)
            row.kind = extra->other == NO_INDEX ? ROW_OWN : ROW_CALL;
        add_row(&rows, style, extra->thread, row);
    }
    VECTOR_SORT(&rows, compare_rows);
    return rows;
}

static void add_figures(struct cost_figures *sum, const struct costs *costs,
                        const struct callgrind_row *row)
{
    if (row->instruction)
        event_counts_add_instruction(&sum->events, costs, row->instruction);
    else if (row->call)
        event_counts_add_call(&sum->events, costs, row->call);
    else
        sum->extras[row->extra->kind] += row->extra->count;
}

/* Without their addresses, the instructions of one line of source make one line here too. */
static bool is_same_line(const struct callgrind_writer *writer, const struct callgrind_row *a,
                         const struct callgrind_row *b)
{
    if (a->kind != ROW_OWN || b->kind != ROW_OWN)
        return compare_rows(a, b) == 0;
    const struct frame *first = frame_at(writer, a->site), *second = frame_at(writer, b->site);
    return first->function == second->function && first->file == second->file &&
           is_same_position(position_of(writer, a->site), position_of(writer, b->site));
}

static void write_rows(struct callgrind_writer *writer, const struct callgrind_row_vector *rows)
{
    struct cost_figures figures = {0};
    uint64_t calls = 0, runs = 0;
    VECTOR_EACH (row, rows) {
        add_figures(&figures, &writer->recording->costs, row);
        calls += row->call ? row->call->calls : 0;
        if (row > rows->items && row[-1].site != row->site)
            runs = 0;
        runs += row->instruction ? row->instruction->count : 0;
        if (row + 1 < rows->items + rows->count && is_same_line(writer, row, row + 1))
            continue;
        move_to(writer, row->site);
        if (row->kind == ROW_OWN)
            write_own(writer, row->site, &figures);
        else if (row->kind == ROW_CALL)
            write_call(writer, row, calls, &figures);
        else
            write_jump(writer, row, figures.extras[EXTRA_JUMPS], runs);
        figures = (struct cost_figures){0};
        calls = 0;
    }
}

static void write_file_header(FILE *out, const struct recording *recording)
{
    fprintf(out, "# callgrind format\nversion: 1\ncreator: dowse " DOWSE_VERSION "\npid: %u\ncmd:",
            recording->process.pid);
    const char *space = "  "; /* as Callgrind has it */
    VECTOR_EACH (argument, &recording->process.arguments) {
        export_write_safe(out, space, recording_text(recording, *argument));
        space = " ";
    }
}

static void write_part_header(FILE *out, const struct recording *recording,
                              const struct callgrind_style *style)
{
    const struct costs *costs = &recording->costs;
    fprintf(out, "\npart: %u\n", costs->part.dumps_before + 1);
    if (style->thread != NO_INDEX)
        fprintf(out, "thread: %u\n", style->thread + 1);
    for (unsigned level = 0;
         level < CACHE_LEVEL_COUNT && (costs->simulation.parts & SIMULATES_CACHES); level++)
        fprintf(out, "\ndesc: %s cache: %s", cache_level_names[level],
                text_cache_shape(costs->simulation.caches[level]).text);
    SCOPED(strings_deinit) struct strings gaps = verdict_in_brief(recording);
    VECTOR_EACH (sentence, &gaps.texts)
        export_write_safe(out, "\ndesc: Warning: ", *sentence);
    export_write_safe(out, "\ndesc: Trigger: ",
                      recording_text(recording, costs->part.cause) ?: "Program termination");
    fprintf(out, "\n\npositions:%s%s\n", style->shows_instructions ? " instr" : "",
            style->shows_lines ? " line" : "");
    if (style->extras >> EXTRA_SYSTEM_TIME & 1)
        fprintf(out, "event: sysTime : sysTime (elapsed %s)\n", style->time_unit);
    if (style->extras >> EXTRA_SYSTEM_PROCESSOR_TIME & 1)
        fprintf(out, "event: sysCpuTime : sysCpuTime (system cpu %s)\n", style->time_unit);
    fputs("events:", out);
    callgrind_write_event_names(out, costs, style);
}

void callgrind_write_styled(FILE *out, const struct recording *recording,
                            const struct callgrind_style *style)
{
    struct callgrind_writer writer = {
        out,
        recording,
        style,
        distinct_names_init_generic(recording),
        .function_names = NEW_ARRAY(uint32_t, recording->functions.count),
        .function_files = NEW_ARRAY(uint32_t, recording->functions.count),
        .function = NO_INDEX};
    SCOPED(callgrind_row_vector_deinit)
    struct callgrind_row_vector rows = list_rows(&recording->costs, style);
    struct cost_figures totals = {0};
    VECTOR_EACH (row, &rows)
        if (row->kind == ROW_OWN)
            add_figures(&totals, &recording->costs, row);
    if (!style->continues)
        write_file_header(out, recording);
    write_part_header(out, recording, style);
    fputs("\nsummary:", out);
    end_line_with(&writer, &totals);
    name_functions(&writer);
    write_rows(&writer, &rows);
    fputs("\ntotals:", out);
    end_line_with(&writer, &totals);
    distinct_names_deinit(&writer.names);
    map_deinit(&writer.defined);
    free(writer.function_names);
    free(writer.function_files);
}

void callgrind_write(FILE *out, const struct recording *recording)
{
    const struct callgrind_style style = {.shows_instructions = true,
                                          .shows_lines = true,
                                          .compresses_names = true,
                                          .thread = NO_INDEX};
    callgrind_write_styled(out, recording, &style);
}
