/* Callgrind's profile format, for callgrind_annotate and KCachegrind. */
#include "formats/export/export.h"

#include <inttypes.h>

#include "analysis/costs/cost_rows.h"
#include "analysis/sites/distinct_names.h"
#include "recording/verdict.h"
#include "report/text.h"

/** The format numbers objects, files and functions separately, and names each at its first use. */
enum space {
    SPACE_OBJECT,
    SPACE_FILE,
    SPACE_FUNCTION
};

struct callgrind_writer {
    FILE *out;
    const struct recording *recording;
    struct distinct_names names;
    struct map defined;
    uint32_t *function_names; /* for each function: in `names`, or 0 if it never ran */
    uint32_t *function_files;
    uint32_t function, file; /* the current ones */
};

/* A line break in a name would start a line of the format. */
static void write_text(FILE *out, const char *before, const char *text)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, text ?: "???");
    fprintf(out, "%s%s", before, buffer_text(&safe));
}

static void write_name(struct callgrind_writer *writer, const char *key, enum space space,
                       uint32_t number, const char *text)
{
    fprintf(writer->out, "%s=(%u)", key, number + 1);
    if (map_add(&writer->defined, number, space))
        write_text(writer->out, " ", text);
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
    write_file(writer, is_callee ? "cfi" : "fl", writer->function_files[function]);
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
        uint32_t name = distinct_names_get(&writer->names, place);
        while (!map_add(&takers, name, 0))
            name = strings_format(&writer->names.strings, "%s [0x%" PRIx64 "]",
                                  strings_get(&writer->names.strings, name),
                                  place_function(recording, place)->start);
        writer->function_names[frame->function] = name;
        writer->function_files[frame->function] = frame->file;
    }
}

/* Inlined code stands at the line that it is inlined at, so a function is one row of its file. */
static const struct frame *move_to(struct callgrind_writer *writer, uint32_t stack)
{
    const struct frame *frame =
        place_frame(writer->recording, cost_outer_place(writer->recording, stack));
    if (frame->function != writer->function) {
        fputc('\n', writer->out);
        write_function(writer, writer->function = frame->function, false);
        writer->file = writer->function_files[frame->function];
    }
    if (frame->file != writer->file) {
        bool is_back = frame->file == writer->function_files[frame->function];
        write_file(writer, is_back ? "fe" : "fi", writer->file = frame->file);
    }
    return frame;
}

static void write_position(const struct callgrind_writer *writer, uint32_t stack)
{
    struct stack_place place = cost_outer_place(writer->recording, stack);
    fprintf(writer->out, "0x%" PRIx64 " %u", place_location(writer->recording, place)->offset,
            place_frame(writer->recording, place)->line);
}

const enum cost_event callgrind_events[EVENT_COUNT] = {
    EVENT_IR,   EVENT_DR,   EVENT_DW, EVENT_I1MR, EVENT_D1MR, EVENT_D1MW, EVENT_ILMR,
    EVENT_DLMR, EVENT_DLMW, EVENT_BC, EVENT_BCM,  EVENT_BI,   EVENT_BIM};

/* Ends the line. */
static void write_counts(FILE *out, const struct costs *costs, const struct event_counts *counts)
{
    for (unsigned i = 0; i < EVENT_COUNT; i++)
        if (simulation_counts(&costs->simulation, callgrind_events[i]))
            fprintf(out, " %" PRIu64, counts->of[callgrind_events[i]]);
    fputc('\n', out);
}

/* callgrind_annotate takes the cost of a call with a count of 0 for the caller's own. */
static void write_call(struct callgrind_writer *writer, const struct call_cost *call)
{
    move_to(writer, call->site);
    struct stack_place callee = cost_outer_place(writer->recording, call->callee);
    write_function(writer, place_frame(writer->recording, callee)->function, true);
    fprintf(writer->out, "calls=%" PRIu64 " ", max_u64(call->calls, 1));
    write_position(writer, call->callee);
    fputc('\n', writer->out);
    write_position(writer, call->site);
    struct event_counts counts = {0};
    event_counts_add_call(&counts, &writer->recording->costs, call);
    write_counts(writer->out, &writer->recording->costs, &counts);
}

static void write_costs(struct callgrind_writer *writer)
{
    const struct costs *costs = &writer->recording->costs;
    /* Each item has a stack in its high half. The low one counts instructions and then calls. */
    SCOPED(u64_vector_deinit) struct u64_vector order = {0};
    VECTOR_EACH (cost, &costs->instructions)
        u64_vector_push(&order, (uint64_t)cost->stack << 32 | order.count);
    VECTOR_EACH (call, &costs->calls)
        u64_vector_push(&order, (uint64_t)call->site << 32 | order.count);
    VECTOR_SORT(&order, order_u64_rising);
    struct event_counts counts = {0};
    for (size_t i = 0; i < order.count && order.items[i] >> 32 != NO_INDEX; i++) {
        uint32_t stack = order.items[i] >> 32, row = order.items[i];
        if (row >= costs->instructions.count) {
            write_call(writer, &costs->calls.items[row - costs->instructions.count]);
            continue;
        }
        event_counts_add_instruction(&counts, costs, &costs->instructions.items[row]);
        if (i + 1 < order.count && order.items[i + 1] >> 32 == stack &&
            (uint32_t)order.items[i + 1] < costs->instructions.count)
            continue; /* another thread has run it too */
        move_to(writer, stack);
        write_position(writer, stack);
        write_counts(writer->out, costs, &counts);
        counts = (struct event_counts){0};
    }
}

static void write_events(FILE *out, const struct simulation *simulation)
{
    for (unsigned level = 0; level < CACHE_LEVEL_COUNT && (simulation->parts & SIMULATES_CACHES);
         level++)
        fprintf(out, "\ndesc: %s cache: %s", cache_level_names[level],
                text_cache_shape(simulation->caches[level]).text);
    fputs("\n\npositions: instr line\nevents:", out);
    for (unsigned i = 0; i < EVENT_COUNT; i++)
        if (simulation_counts(simulation, callgrind_events[i]))
            fprintf(out, " %s", cost_event_names[callgrind_events[i]]);
}

void callgrind_write(FILE *out, const struct recording *recording)
{
    struct event_counts totals = costs_totals(&recording->costs);
    fprintf(out, "# callgrind format\nversion: 1\ncreator: dowse " DOWSE_VERSION "\npid: %u\ncmd:",
            recording->process.pid);
    VECTOR_EACH (argument, &recording->process.arguments)
        write_text(out, " ", recording_text(recording, *argument));
    fputs("\npart: 1", out);
    SCOPED(strings_deinit) struct strings gaps = verdict_in_brief(recording);
    VECTOR_EACH (sentence, &gaps.texts)
        write_text(out, "\ndesc: Warning: ", *sentence);
    write_events(out, &recording->costs.simulation);
    fputs("\nsummary:", out);
    write_counts(out, &recording->costs, &totals);
    struct callgrind_writer writer = {
        out,
        recording,
        distinct_names_init(recording),
        .function_names = NEW_ARRAY(uint32_t, recording->functions.count),
        .function_files = NEW_ARRAY(uint32_t, recording->functions.count),
        .function = NO_INDEX};
    name_functions(&writer);
    write_costs(&writer);
    fputs("\ntotals:", out);
    write_counts(out, &recording->costs, &totals);
    distinct_names_deinit(&writer.names);
    map_deinit(&writer.defined);
    free(writer.function_names);
    free(writer.function_files);
}
