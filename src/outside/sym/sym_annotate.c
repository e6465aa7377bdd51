/* dowse sym --annotate */
#include "sym/sym_sources.h"

#include <inttypes.h>
#include <string.h>

#include "names/definitions.h"
#include "names/load_bias.h"
#include "sym/backtrace.h"
#include "sym/lines.h"
#include "sym/names_output.h"

struct log_line {
    const char *text; /* without its line break; it may hold NULs */
    size_t length;
    const char *ending; /* its line break */
    struct backtrace_frame frame;
    uint32_t module; /* among the logged ones, or NO_INDEX */
    uint64_t place;  /* to look up: a runtime address from Valgrind, otherwise the file's own */
};

/* A module as the log names it. */
struct logged_module {
    const char *path;
    struct space_module *module;     /* NULL if its frames are left as they are */
    const struct space_module *code; /* the same, or a file of that build that has the code */
    struct sighting_vector at_run_time, in_file; /* its frames, by the kind of their address */
    bool has_bias;
    uint64_t bias;
    struct map start_by_function; /* indexes the annotator's starts */
};

DEFINE_VECTOR(log_line_vector, struct log_line)
DEFINE_VECTOR(logged_module_vector, struct logged_module)

struct annotator {
    struct address_space *space;
    size_t given_count; /* of the space's modules, those that the user gave */
    bool program_is_bound;
    struct arena text;
    struct strings names;
    struct log_line_vector lines;
    struct logged_module_vector modules;
    struct map module_by_path;
    struct u64_vector starts; /* of the functions that glibc names; 0 if not found */
    struct answer answer;
    uint32_t added_frames; /* to the sanitizer's stack so far */
    struct buffer out;
};

static bool is_library(const char *path)
{
    const char *so = strstr(basename(path), ".so");
    return so && (!so[3] || so[3] == '.');
}

static char *build_id_of(const struct space_module *module)
{
    return bytes_hex(module->symbolizer ? symbolizer_file(module->symbolizer)->build_id
                                        : (struct bytes){0});
}

/* The build ID that the log gives, or else that of the file at its path, or else "". */
static char *logged_build_id(const struct annotator *annotator, const struct backtrace_frame *frame)
{
    if (frame->build_id)
        return memory_string(frame->build_id);
    AUTO(free)
    char *path = memory_format("%s%s", annotator->space->search->sysroot ?: "", frame->module);
    AUTO(elf_file_destroy) struct elf_file *file = elf_file_try(path);
    return bytes_hex(file ? file->build_id : (struct bytes){0});
}

/* The module that the user gave for the one that @frame names, or NULL. */
static struct space_module *find_given(struct annotator *annotator,
                                       const struct backtrace_frame *frame)
{
    AUTO(free) char *logged_id = logged_build_id(annotator, frame);
    struct space_module *namesake = NULL, *program = NULL;
    for (size_t i = 0; i < annotator->given_count; i++) {
        struct space_module *module = annotator->space->modules.items[i];
        AUTO(free) char *id = build_id_of(module);
        if (*id && strcmp(id, logged_id) == 0)
            return module;
        AUTO(free) char *debug_name = memory_format("%s.debug", basename(frame->module));
        const char *name = basename(module->path);
        if (*id && frame->build_id)
            continue;
        if (strcmp(name, basename(frame->module)) == 0 || strcmp(name, debug_name) == 0)
            namesake = module;
        else if (i == 0 && !is_library(name) && (!*id || !*logged_id))
            program = module;
    }
    if (namesake || !program || annotator->program_is_bound || is_library(frame->module))
        return namesake;
    sym_warn("taking %s to be the log's %s", program->path, frame->module);
    return program;
}

static struct space_module *open_logged(struct annotator *annotator,
                                        const struct backtrace_frame *frame)
{
    struct space_module *module = find_given(annotator, frame);
    if (module) {
        annotator->program_is_bound |= module == annotator->space->modules.items[0];
        return module;
    }
    SCOPED(buffer_deinit) struct buffer id = {0};
    for (const char *hex = frame->build_id; hex && hex[0] && hex[1]; hex += 2)
        buffer_push(&id, (char)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16));
    module = address_space_add(annotator->space,
                               &(struct module_identity){.path = frame->module,
                                                         .build_id = (const uint8_t *)id.items,
                                                         .build_id_bytes = id.count});
    if (module->failure && frame->module[0] != '[' && !strstr(frame->module, "linux-vdso"))
        sym_warn("%s; give the file with -e", module->failure);
    return module->failure ? NULL : module;
}

/* A debug file has no code, but the stripped file may still be where the log says. */
static const struct space_module *find_code(struct annotator *annotator, const char *path,
                                            const struct space_module *module)
{
    const struct elf_file *file =
        module && module->symbolizer ? symbolizer_file(module->symbolizer) : NULL;
    if (!file || !file->build_id.count || elf_file_section(file, ".text"))
        return module;
    struct module_identity identity = {
        .path = path, .build_id = file->build_id.start, .build_id_bytes = file->build_id.count};
    const struct space_module *stripped = address_space_add(annotator->space, &identity);
    return stripped->failure ? module : stripped;
}

static uint32_t intern_module(struct annotator *annotator, const struct backtrace_frame *frame)
{
    struct logged_module_vector *modules = &annotator->modules;
    uint32_t id = strings_intern(&annotator->names, frame->build_id);
    uint32_t index =
        map_intern(&annotator->module_by_path, (uintptr_t)frame->module, id, modules->count);
    if (index == modules->count) {
        struct logged_module logged = {.path = frame->module,
                                       .module = open_logged(annotator, frame)};
        logged.code = find_code(annotator, logged.path, logged.module);
        logged_module_vector_push(modules, logged);
    }
    return index;
}

static uint64_t find_start(struct annotator *annotator, struct logged_module *logged,
                           const char *function)
{
    struct u64_vector *starts = &annotator->starts;
    uint32_t index = map_intern(&logged->start_by_function, (uintptr_t)function, 0, starts->count);
    uint64_t start;
    if (index == starts->count)
        u64_vector_push(starts, definitions_locate(logged->module, function, &start) ? start : 0);
    return starts->items[index];
}

static bool find_glibc_offset(struct annotator *annotator, struct logged_module *logged,
                              const struct backtrace_frame *frame, uint64_t *offset)
{
    const struct space_module *module = logged->module;
    if (!space_module_is_movable(module))
        *offset = frame->address;
    else if (frame->function)
        *offset = find_start(annotator, logged, frame->function) + frame->offset;
    else
        *offset = frame->offset;
    bool found = frame->function ? *offset != frame->offset : frame->has_offset;
    /* The bias is whole pages, unless the file is of another build. */
    return !space_module_is_movable(module) ||
           (found && (frame->address - *offset) % PAGE_BYTES == 0);
}

/* Sets the line's `place`. False if its frame cannot be placed. */
static bool add_sighting(struct annotator *annotator, struct log_line *line)
{
    const struct backtrace_frame *frame = &line->frame;
    struct logged_module *logged = &annotator->modules.items[line->module];
    if (!logged->module)
        return false;
    struct sighting sighting = {frame->address, frame->is_caller, frame->function};
    if (frame->style == BACKTRACE_SANITIZER) {
        sighting = (struct sighting){frame->offset, frame->number > 0, frame->function};
    } else if (frame->style == BACKTRACE_GLIBC) {
        if (!find_glibc_offset(annotator, logged, frame, &line->place))
            return false;
        sighting = (struct sighting){line->place - 1, true, frame->function};
    }
    sighting_vector_push(
        frame->style == BACKTRACE_VALGRIND ? &logged->at_run_time : &logged->in_file, sighting);
    /* glibc gives return addresses, but for an instruction that a signal interrupted. */
    if (frame->style != BACKTRACE_GLIBC || !load_bias_rules_out_return(logged->code, line->place))
        line->place = sighting.address;
    return true;
}

/* Valgrind names no module for code that has been unloaded, but --base may place it. */
static const char *find_placed_module(struct annotator *annotator, const struct log_line *line)
{
    const struct backtrace_frame *frame = &line->frame;
    if (frame->style != BACKTRACE_VALGRIND || strcmp(line->text + frame->names_at, "???") != 0)
        return NULL;
    VECTOR_EACH (each, &annotator->space->modules) {
        const struct space_module *module = *each;
        if (module->bias_source && range_contains(module->extent, frame->address - module->bias))
            return module->path;
    }
    return NULL;
}

static void add_line(struct annotator *annotator, const char *text, size_t length)
{
    struct log_line line = {.length = length, .module = NO_INDEX};
    while (line.length && (text[line.length - 1] == '\n' || text[line.length - 1] == '\r'))
        line.length--;
    line.text = arena_string(&annotator->text, text, line.length);
    line.ending = arena_string(&annotator->text, text + line.length, length - line.length);
    line.frame = backtrace_parse(line.text, &annotator->names);
    if (!line.frame.module)
        line.frame.module = find_placed_module(annotator, &line);
    if (line.frame.module) {
        line.module = intern_module(annotator, &line.frame);
        if (!add_sighting(annotator, &line))
            line.module = NO_INDEX;
    }
    log_line_vector_push(&annotator->lines, line);
}

/* Valgrind's frames have only runtime addresses. */
static void find_bias(struct logged_module *logged)
{
    const struct space_module *module = logged->module;
    if (!module || !logged->at_run_time.count || module->impossible_base)
        return;
    /* Where one release of Valgrind or another puts a position-independent program. */
    uint64_t programs[] = {0x108000, 0x4000000};
    struct u64_vector usual = {programs, is_library(logged->path) ? 0 : ARRAY_COUNT(programs), 0};
    logged->bias = module->bias;
    logged->has_bias = module->bias_source ||
                       load_bias_infer(logged->code, &logged->at_run_time, &usual, &logged->bias);
    bool lacks_names = VECTOR_ANY(sighting, &logged->at_run_time, !sighting->function);
    if (!logged->has_bias && lacks_names)
        sym_warn("the frames in %s do not show where it was loaded, or %s is of another build: "
                 "give the right file with -e, and its address with --base",
                 logged->path, module->path);
}

static void check_build(struct logged_module *logged)
{
    if (!logged->module || !load_bias_rules_out_file(logged->code, &logged->in_file))
        return;
    sym_warn("the log is of another build than %s, which has no calls where its frames are: "
             "give the right file with -e",
             logged->module->path);
    logged->module = NULL;
}

/* Looks the line's frame up, and returns whether the answer says more than the line does. */
static bool improves(struct annotator *annotator, const struct log_line *line)
{
    if (line->module == NO_INDEX)
        return false;
    const struct logged_module *logged = &annotator->modules.items[line->module];
    bool is_valgrind = line->frame.style == BACKTRACE_VALGRIND;
    if (!logged->module || (is_valgrind && !logged->has_bias))
        return false;
    struct answer *answer = &annotator->answer;
    answer_offset(answer, logged->module, line->place - (is_valgrind ? logged->bias : 0));
    const char *name = answer_outermost(answer)->function;
    if (!line->frame.function)
        return answer->code.frames[0].file || answer->code.function_start;
    bool is_mangled =
        line->frame.style == BACKTRACE_GLIBC && name && strcmp(name, line->frame.function) != 0;
    return name && (answer->code.frames[0].file || is_mangled);
}

/* Writes the line up to @end, with a sanitizer's frame renumbered for those inlined before it. */
static void write_start(struct annotator *annotator, const struct log_line *line, size_t end)
{
    const struct backtrace_frame *frame = &line->frame;
    size_t done = 0;
    if (frame->style == BACKTRACE_SANITIZER && annotator->added_frames) {
        buffer_format(&annotator->out, "%.*s#%" PRIu32, (int)frame->mark_at, line->text,
                      frame->number + annotator->added_frames);
        done = frame->after_number;
    }
    buffer_append(&annotator->out, line->text + done, end - done);
}

/* Writes the frame at @index of the answer as the log's own tool would have. */
static void write_frame(struct annotator *annotator, const struct log_line *line, size_t index)
{
    struct buffer *out = &annotator->out;
    const struct backtrace_frame *logged = &line->frame;
    const struct source_frame *frame = &annotator->answer.code.frames[index];
    bool is_valgrind = logged->style == BACKTRACE_VALGRIND;
    annotator->added_frames += index > 0;
    size_t start = out->count;
    write_start(annotator, line, logged->names_at);
    if (is_valgrind && index > 0)
        memcpy(out->items + start + logged->mark_at, "by", 2);
    if (!is_valgrind)
        buffer_format(out, logged->address ? " in " : " ");
    names_text_function(out, &annotator->answer, frame);
    if (frame->file) {
        buffer_format(out, is_valgrind ? " (" : " ");
        names_text_source(out, is_valgrind ? basename(frame->file) : frame->file, frame->line);
        buffer_format(out, "%s", is_valgrind ? ")" : "");
    } else if (is_valgrind) {
        buffer_format(out, " (in %s)", logged->module);
    }
    if (logged->style == BACKTRACE_SANITIZER && (!frame->file || !logged->address))
        buffer_format(out, " (%s+0x%" PRIx64 ")", logged->module, logged->offset);
    if (logged->style == BACKTRACE_GLIBC && frame->inlined)
        buffer_format(out, " [inlined]");
    buffer_format(out, "%s", frame->inlined && !line->ending[0] ? "\n" : line->ending);
}

static void write_line(struct annotator *annotator, const struct log_line *line)
{
    struct buffer *out = &annotator->out;
    if (line->frame.style == BACKTRACE_SANITIZER && line->frame.number == 0)
        annotator->added_frames = 0;
    uint32_t added_frames = annotator->added_frames;
    if (improves(annotator, line)) {
        for (size_t i = 0; i < annotator->answer.code.frame_count; i++)
            write_frame(annotator, line, i);
    } else {
        write_start(annotator, line, line->length);
        buffer_format(out, "%s", line->ending);
    }
    if (line->frame.style != BACKTRACE_SANITIZER)
        annotator->added_frames = added_frames;
    lines_write(out);
}

static void annotator_deinit(struct annotator *annotator)
{
    VECTOR_EACH (logged, &annotator->modules) {
        sighting_vector_deinit(&logged->at_run_time);
        sighting_vector_deinit(&logged->in_file);
        map_deinit(&logged->start_by_function);
    }
    logged_module_vector_deinit(&annotator->modules);
    log_line_vector_deinit(&annotator->lines);
    map_deinit(&annotator->module_by_path);
    u64_vector_deinit(&annotator->starts);
    strings_deinit(&annotator->names);
    arena_deinit(&annotator->text);
    answer_deinit(&annotator->answer);
    buffer_deinit(&annotator->out);
}

struct error *sym_annotate(struct sym_sources *sources)
{
    SCOPED(annotator_deinit)
    struct annotator annotator = {.space = &sources->space,
                                  .given_count = sources->space.modules.count};
    SCOPED(lines_deinit) struct lines lines = {0};
    size_t length;
    for (const char *line; (line = lines_next(&lines, &length));)
        add_line(&annotator, line, length);
    VECTOR_EACH (logged, &annotator.modules) {
        check_build(logged);
        find_bias(logged);
    }
    VECTOR_EACH (line, &annotator.lines)
        write_line(&annotator, line);
    if (!annotator.modules.count)
        sym_warn("the input has no frame of Valgrind, a sanitizer or glibc that lacks its source "
                 "line, or is not UTF-8");
    return lines.error;
}
