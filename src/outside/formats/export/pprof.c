/* The heap profile as pprof reads it: gzipped, with every name resolved.
 * Messages that follow each other merge, so the profile is packed one record at a time. */
#include "formats/export/export.h"

#include "analysis/sites/distinct_names.h"
#include "analysis/sites/totals.h"
#include "base/gzip.h"
#include "formats/pprof.pb-c.h"
#include "recording/verdict.h"
#include "report/text.h"

enum {
    VALUE_COUNT = 8,
    LOST_VALUE_COUNT = 2 /* the last */
};

struct pprof_writer {
    const struct recording *recording;
    struct buffer packed;
    struct strings strings; /* numbered from 1, as pprof's are after its empty one */
    struct distinct_names names;
    struct map functions, locations; /* to their ids */
};

/* Packs a profile that has only this record in @field. */
#define PACK_ONE(writer, field, record)                        \
    do {                                                       \
        Pprof__Profile part_ = PPROF__PROFILE__INIT;           \
        part_.n_##field = 1;                                   \
        part_.field = (__typeof__(*part_.field)[]){&(record)}; \
        pack(writer, &part_);                                  \
    } while (0)

static void pack(struct pprof_writer *writer, const Pprof__Profile *part)
{
    struct buffer *packed = &writer->packed;
    buffer_reserve(packed, pprof__profile__get_packed_size(part));
    packed->count += pprof__profile__pack(part, (uint8_t *)packed->items + packed->count);
}

static int64_t intern(struct pprof_writer *writer, const char *text)
{
    if (!text || !*text)
        return 0;
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, text);
    return strings_intern(&writer->strings, buffer_text(&safe));
}

static int64_t intern_recorded(struct pprof_writer *writer, uint32_t string)
{
    return intern(writer, recording_text(writer->recording, string));
}

static void pack_sample_types(struct pprof_writer *writer, size_t count)
{
    static const char *const types[VALUE_COUNT] = {"alloc_objects", "alloc_space",  "inuse_objects",
                                                   "inuse_space",   "peak_objects", "peak_space",
                                                   "lost_objects",  "lost_space"};
    for (size_t i = 0; i < count; i++) {
        Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
        type.type = intern(writer, types[i]);
        type.unit = intern(writer, i % 2 ? "bytes" : "count");
        PACK_ONE(writer, sample_types, type);
    }
}

/* Addresses are those of the module's file. pprof takes the first mapping for the program. */
static void pack_mappings(struct pprof_writer *writer, bool of_program)
{
    const struct recording *recording = writer->recording;
    VECTOR_EACH (module, &recording->modules) {
        if ((module->path == recording->process.executable) != of_program)
            continue;
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        mapping.id = module - recording->modules.items + 1;
        mapping.limit = UINT64_C(1) << 47;
        mapping.file = intern_recorded(writer, module->path);
        mapping.build_id = intern_recorded(writer, module->build_id);
        mapping.has_functions = mapping.has_files = true;
        mapping.has_lines = mapping.has_inlined_frames = true;
        PACK_ONE(writer, mappings, mapping);
    }
}

/* A line has no file of its own, so a function is listed once for each file that it has code of. */
static uint32_t function_id(struct pprof_writer *writer, const char *name,
                            const struct function *known, uint32_t file)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = intern(writer, name);
    uint32_t fresh = writer->functions.count + 1;
    function.id = map_intern(&writer->functions, function.name, file, fresh);
    if (function.id == fresh) {
        function.symbol = intern_recorded(writer, known->symbol);
        function.file = intern_recorded(writer, file);
        function.first_line = file == known->file ? known->line : 0;
        PACK_ONE(writer, functions, function);
    }
    return function.id;
}

static void pack_location(struct pprof_writer *writer, uint32_t stack, uint32_t id)
{
    const struct recording *recording = writer->recording;
    const struct location *known = place_location(recording, (struct stack_place){stack, 0});
    AUTO(free) Pprof__Line *lines = NEW_ARRAY(Pprof__Line, known->frame_count);
    AUTO(free) Pprof__Line **pointers = NEW_ARRAY(Pprof__Line *, known->frame_count);
    for (uint32_t i = 0; i < known->frame_count; i++) {
        struct stack_place place = {stack, i};
        uint32_t name = distinct_names_get(&writer->names, place);
        pointers[i] = &lines[i];
        pprof__line__init(&lines[i]);
        lines[i].line = place_frame(recording, place)->line;
        lines[i].function =
            function_id(writer, strings_get(&writer->names.strings, name),
                        place_function(recording, place), place_frame(recording, place)->file);
    }
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    location.mapping = known->module == NO_INDEX ? 0 : known->module + 1;
    location.address = known->offset;
    location.n_lines = known->frame_count;
    location.lines = pointers;
    PACK_ONE(writer, locations, location);
}

static void pack_end_location(struct pprof_writer *writer, uint32_t end, uint32_t id)
{
    Pprof__Line line = PPROF__LINE__INIT;
    line.function = function_id(writer, stack_end_name(end), &(struct function){0}, NO_STRING);
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    location.n_lines = 1;
    location.lines = (Pprof__Line *[]){&line};
    PACK_ONE(writer, locations, location);
}

static uint32_t location_id(struct pprof_writer *writer, uint32_t stack)
{
    uint32_t key = stack_is_end(stack) ? stack : writer->recording->stacks.items[stack].location;
    uint32_t fresh = writer->locations.count + 1;
    uint32_t id = map_intern(&writer->locations, key, 0, fresh);
    if (id == fresh)
        (stack_is_end(stack) ? pack_end_location : pack_location)(writer, stack, id);
    return id;
}

static void pack_samples(struct pprof_writer *writer, size_t value_count)
{
    const struct recording *recording = writer->recording;
    AUTO(free) struct amount *lost = totals_lost_by_site(recording);
    SCOPED(u64_vector_deinit) struct u64_vector locations = {0};
    Pprof__Label thread = PPROF__LABEL__INIT;
    thread.key = intern(writer, "thread");
    for (size_t i = 0; i < recording->sites.count; i++) {
        const struct site *site = &recording->sites.items[i];
        uint32_t stack = site->stack;
        for (locations.count = 0; !stack_is_end(stack);
             stack = recording->stacks.items[stack].caller)
            u64_vector_push(&locations, location_id(writer, stack));
        if (stack_end_name(stack))
            u64_vector_push(&locations, location_id(writer, stack));
        thread.text =
            intern(writer, text_count(recording->threads.items[site->thread].number).text);
        uint64_t values[VALUE_COUNT] = {site->total.blocks, site->total.bytes, site->end.blocks,
                                        site->end.bytes,    site->peak.blocks, site->peak.bytes,
                                        lost[i].blocks,     lost[i].bytes};
        Pprof__Sample sample = PPROF__SAMPLE__INIT;
        sample.n_locations = locations.count;
        sample.locations = locations.items;
        sample.n_values = value_count;
        sample.values = (int64_t *)values;
        sample.n_labels = 1;
        sample.labels = (Pprof__Label *[]){&thread};
        PACK_ONE(writer, samples, sample);
    }
}

static void pack_rest(struct pprof_writer *writer)
{
    const struct recording *recording = writer->recording;
    const struct process_info *process = &recording->process;
    SCOPED(u64_vector_deinit) struct u64_vector comments = {0};
    SCOPED(strings_deinit) struct strings warnings = verdict_all_warnings(recording);
    VECTOR_EACH (warning, &warnings.texts)
        u64_vector_push(&comments, intern(writer, *warning));
    Pprof__Profile profile = PPROF__PROFILE__INIT;
    profile.n_comments = comments.count;
    profile.comments = (int64_t *)comments.items;
    profile.time_ns = (int64_t)(process->start_unix_us * 1000);
    profile.duration_ns = (int64_t)(process->duration_us * 1000);
    profile.default_sample_type =
        intern(writer, process->ending == ENDING_RUNNING ? "inuse_space" : "peak_space");
    SCOPED(text_vector_deinit) struct text_vector strings = {0};
    text_vector_push(&strings, "");
    text_vector_push_all(&strings, &writer->strings.texts);
    profile.n_strings = strings.count;
    profile.strings = (char **)strings.items;
    pack(writer, &profile);
}

static void writer_deinit(struct pprof_writer *writer)
{
    buffer_deinit(&writer->packed);
    strings_deinit(&writer->strings);
    distinct_names_deinit(&writer->names);
    map_deinit(&writer->functions);
    map_deinit(&writer->locations);
}

void pprof_write(FILE *out, const struct recording *recording)
{
    SCOPED(writer_deinit)
    struct pprof_writer writer = {.recording = recording, .names = distinct_names_init(recording)};
    size_t value_count = VALUE_COUNT - (recording->leaks_checked ? 0 : LOST_VALUE_COUNT);
    pack_sample_types(&writer, value_count);
    pack_mappings(&writer, true);
    pack_mappings(&writer, false);
    pack_samples(&writer, value_count);
    pack_rest(&writer);
    SCOPED(buffer_deinit) struct buffer zipped = {0};
    gzip_append(&zipped, writer.packed.items, writer.packed.count);
    fwrite(zipped.items, 1, zipped.count, out);
}
