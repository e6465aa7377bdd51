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
    fprintf(writer->out, " %" PRIu64 "\n", call->inclusive);
}

DEFINE_ORDER(compare_sites, struct call_cost, site)

static void write_costs(struct callgrind_writer *writer)
{
    const struct recording *recording = writer->recording;
    AUTO(free) uint64_t *counts = NEW_ARRAY(uint64_t, recording->stacks.count);
    VECTOR_EACH (cost, &recording->costs.instructions)
        counts[cost->stack] += cost->count;
    SCOPED(call_cost_vector_deinit) struct call_cost_vector calls = {0};
    call_cost_vector_push_all(&calls, &recording->costs.calls);
    VECTOR_SORT(&calls, compare_sites);
    size_t next_call = 0;
    for (uint32_t stack = 0; stack < recording->stacks.count; stack++) {
        if (counts[stack]) {
            move_to(writer, stack);
            write_position(writer, stack);
            fprintf(writer->out, " %" PRIu64 "\n", counts[stack]);
        }
        for (; next_call < calls.count && calls.items[next_call].site == stack; next_call++)
            write_call(writer, &calls.items[next_call]);
    }
}

void callgrind_write(FILE *out, const struct recording *recording)
{
    uint64_t total = costs_total(&recording->costs);
    fprintf(out, "# callgrind format\nversion: 1\ncreator: dowse " DOWSE_VERSION "\npid: %u\ncmd:",
            recording->process.pid);
    VECTOR_EACH (argument, &recording->process.arguments)
        write_text(out, " ", recording_text(recording, *argument));
    fputs("\npart: 1", out);
    SCOPED(strings_deinit) struct strings gaps = verdict_in_brief(recording);
    VECTOR_EACH (sentence, &gaps.texts)
        write_text(out, "\ndesc: Warning: ", *sentence);
    fprintf(out, "\n\npositions: instr line\nevents: Ir\nsummary: %" PRIu64 "\n", total);
    struct callgrind_writer writer = {
        out,
        recording,
        distinct_names_init(recording),
        .function_names = NEW_ARRAY(uint32_t, recording->functions.count),
        .function_files = NEW_ARRAY(uint32_t, recording->functions.count),
        .function = NO_INDEX};
    name_functions(&writer);
    write_costs(&writer);
    fprintf(out, "\ntotals: %" PRIu64 "\n", total);
    distinct_names_deinit(&writer.names);
    map_deinit(&writer.defined);
    free(writer.function_names);
    free(writer.function_files);
}
