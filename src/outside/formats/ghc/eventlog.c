/* Reads the heap profile in the eventlog that a Haskell program writes under `+RTS -h -l`.
 * The layout is in the chapter "Eventlog encodings" of GHC's user's guide. */
#include "formats/ghc/ghc_profile.h"

#include <inttypes.h>
#include <string.h>

enum {
    EVENT_CAPSET_DELETE = 26,
    EVENT_CAPSET_REMOVE_CAP = 28,
    EVENT_PROGRAM_ARGS = 30,
    EVENT_PID = 32,
    EVENT_PARENT_PID = 33,
    EVENT_WALL_CLOCK = 43,
    EVENT_PROFILE_BEGIN = 160,
    EVENT_COST_CENTRE = 161,
    EVENT_SAMPLE_BEGIN = 162,
    EVENT_SAMPLE_COST_CENTRE = 163,
    EVENT_SAMPLE_STRING = 164,
    EVENT_SAMPLE_END = 165,
    EVENT_BIOGRAPHY_BEGIN = 166,
    EVENT_INFO_TABLE = 169,
    EVENT_DATA_END = 0xffff,

    SIZE_VARIABLE = 0xffff,
    MARK_BYTES = 4,
    INFO_TABLE_TEXTS = 6
};

struct event {
    uint32_t type;
    uint64_t time_us;
    struct cursor payload;
};

DEFINE_VECTOR(cursor_vector, struct cursor)

struct eventlog {
    struct ghc_profile *profile;
    uint32_t *sizes_plus_one;         /* by type; 0 if the header does not declare it */
    struct cursor_vector definitions; /* payloads, after the number that they define */
    struct map definitions_by_number; /* the subkey is the event's type */
    struct map bands_by_stack;        /* from a cost centre and the node before it, to a node */
    struct u32_vector stack_bands;    /* by node; NO_INDEX until a stack ends there */
    bool has_profile;
};

static void eventlog_deinit(struct eventlog *log)
{
    free(log->sizes_plus_one);
    cursor_vector_deinit(&log->definitions);
    map_deinit(&log->definitions_by_number);
    map_deinit(&log->bands_by_stack);
    u32_vector_deinit(&log->stack_bands);
}

static uint64_t big_endian(struct cursor *in, size_t width)
{
    return __builtin_bswap64(cursor_fixed(in, width)) >> (64 - 8 * width);
}

static const char *next_text(struct cursor *in)
{
    return cursor_string(in) ?: "";
}

static bool take_mark(struct cursor *in, const char *mark)
{
    if (cursor_remaining(in) < MARK_BYTES) {
        in->failed = true;
        return false;
    }
    return memcmp(in->next, mark, MARK_BYTES) == 0 && cursor_bytes(in, MARK_BYTES);
}

bool eventlog_recognises(struct bytes file)
{
    static const char start[] = "hdrbhetb";
    return file.count && memcmp(file.start, start, min_u64(file.count, strlen(start))) == 0;
}

static bool read_header(struct eventlog *log, struct cursor *in)
{
    if (!take_mark(in, "hdrb") || !take_mark(in, "hetb"))
        return false;
    while (take_mark(in, "etb")) {
        uint64_t type = big_endian(in, 2);
        log->sizes_plus_one[type] = big_endian(in, 2) + 1;
        cursor_bytes(in, big_endian(in, 4)); /* the description */
        cursor_bytes(in, big_endian(in, 4)); /* extensions */
        if (!take_mark(in, "ete"))
            return false;
    }
    return take_mark(in, "hete") && take_mark(in, "hdre") && take_mark(in, "datb");
}

/* GHC 9.6 and 9.10 give an info table's event one byte more than they write. */
static bool is_overstated(struct cursor payload)
{
    cursor_bytes(&payload, 8);
    for (size_t i = 0; i < INFO_TABLE_TEXTS; i++)
        cursor_string(&payload);
    return !payload.failed && cursor_remaining(&payload) == 1;
}

/* False at the end mark, at a type that was not declared, and where the file stops. */
static bool next_event(const struct eventlog *log, struct cursor *in, struct event *event)
{
    event->type = big_endian(in, 2);
    if (in->failed || event->type == EVENT_DATA_END || !log->sizes_plus_one[event->type])
        return false;
    event->time_us = big_endian(in, 8) / 1000;
    uint64_t size = log->sizes_plus_one[event->type] - 1;
    if (size == SIZE_VARIABLE)
        size = big_endian(in, 2);
    const void *payload = cursor_bytes(in, size);
    event->payload = cursor_over(payload, payload ? size : 0);
    if (event->type == EVENT_INFO_TABLE && is_overstated(event->payload))
        in->next--;
    return payload;
}

static void read_profile_begin(struct eventlog *log, struct cursor *in)
{
    cursor_bytes(in, 1 + 8); /* the profile's number and its interval */
    uint64_t breakdown = big_endian(in, 4);
    log->has_profile = true;
    log->profile->breakdown = breakdown < BREAKDOWN_COUNT ? breakdown : BREAKDOWN_UNKNOWN;
    log->profile->selectors.count = 0;
    for (const char *letter = "mdycCrb"; *letter; letter++) {
        const char *selector = next_text(in);
        if (*selector)
            buffer_format(&log->profile->selectors, " -h%c%s", *letter, selector);
    }
}

static void define(struct eventlog *log, struct event *event, size_t number_bytes)
{
    uint64_t number = big_endian(&event->payload, number_bytes);
    map_intern(&log->definitions_by_number, number, event->type,
               cursor_vector_push(&log->definitions, event->payload));
}

static void read_process(struct recording *recording, struct event *event)
{
    struct process_info *process = &recording->process;
    struct cursor *in = &event->payload;
    cursor_bytes(in, 4); /* the set of capabilities */
    if (event->type == EVENT_PID) {
        process->pid = big_endian(in, 4);
    } else if (event->type == EVENT_PARENT_PID) {
        process->parent_pid = big_endian(in, 4);
    } else if (event->type == EVENT_WALL_CLOCK) {
        process->start_unix_us = big_endian(in, 8) * 1000000;
        process->start_unix_us += big_endian(in, 4) / 1000 - event->time_us;
    } else if (!process->arguments.count) {
        for (const char *word; (word = cursor_string(in));)
            u32_vector_push(&process->arguments, strings_intern(&recording->strings, word));
        process->executable = process->arguments.count ? process->arguments.items[0] : NO_STRING;
    }
}

/* The first pass, since a definition may follow its use. */
static void read_definitions(struct eventlog *log, struct cursor in)
{
    struct recording *recording = log->profile->recording;
    for (struct event event; next_event(log, &in, &event);) {
        recording->process.duration_us = max_u64(recording->process.duration_us, event.time_us);
        if (event.type == EVENT_PROFILE_BEGIN)
            read_profile_begin(log, &event.payload);
        else if (event.type == EVENT_COST_CENTRE)
            define(log, &event, 4);
        else if (event.type == EVENT_INFO_TABLE)
            define(log, &event, 8);
        else if (event.type == EVENT_PROGRAM_ARGS || event.type == EVENT_PID ||
                 event.type == EVENT_PARENT_PID || event.type == EVENT_WALL_CLOCK)
            read_process(recording, &event);
    }
}

static bool find_definition(const struct eventlog *log, uint32_t type, uint64_t number,
                            struct cursor *out)
{
    uint32_t index = map_find(&log->definitions_by_number, number, type);
    if (index != NO_INDEX)
        *out = log->definitions.items[index];
    return index != NO_INDEX;
}

static void set_key(const struct eventlog *log, struct band *band, enum band_key key,
                    const char *text)
{
    band->keys[key] = strings_intern(&log->profile->recording->strings, *text ? text : NULL);
}

/* "Main.insert/Main.main", innermost first. The innermost gives the module and the source. */
static uint32_t name_stack(const struct eventlog *log, struct cursor *in, size_t depth)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    struct band band = {0};
    for (size_t i = 0; i < depth; i++) {
        uint64_t number = big_endian(in, 4);
        struct cursor centre;
        if (!find_definition(log, EVENT_COST_CENTRE, number, &centre)) {
            buffer_format(&name, "%s(%" PRIu64 ")", i ? "/" : "", number);
            continue;
        }
        const char *label = next_text(&centre), *module = next_text(&centre);
        buffer_format(&name, "%s%s.%s", i ? "/" : "", module, label);
        if (i == 0) {
            set_key(log, &band, BAND_MODULE, module);
            set_key(log, &band, BAND_SRC, next_text(&centre));
        }
    }
    set_key(log, &band, BAND_CC, depth ? buffer_text(&name) : "MAIN");
    if (!depth)
        band.keys[BAND_MODULE] = band.keys[BAND_CC];
    return series_band(&log->profile->recording->series, &band);
}

static uint32_t band_of_stack(struct eventlog *log, struct cursor *in)
{
    size_t depth = big_endian(in, 1);
    struct cursor centres = *in;
    uint32_t node = 0;
    for (size_t i = 0; i < depth; i++) {
        node = map_intern(&log->bands_by_stack, big_endian(in, 4), node, log->stack_bands.count);
        if (node == log->stack_bands.count)
            u32_vector_push(&log->stack_bands, NO_INDEX);
    }
    if (log->stack_bands.items[node] == NO_INDEX)
        log->stack_bands.items[node] = name_stack(log, &centres, depth);
    return log->stack_bands.items[node];
}

static uint32_t band_of_label(const struct eventlog *log, const char *label)
{
    struct cursor table;
    if (log->profile->breakdown != BREAKDOWN_INFO_TABLE ||
        !find_definition(log, EVENT_INFO_TABLE, strtoull(label, NULL, 16), &table))
        return ghc_profile_band(log->profile, (struct span){label, strlen(label)});
    struct band band = {0};
    set_key(log, &band, BAND_INFO, next_text(&table));
    next_text(&table); /* the closure type, as a number that depends on the version */
    set_key(log, &band, BAND_TYPE, next_text(&table));
    next_text(&table); /* the enclosing binding */
    set_key(log, &band, BAND_MODULE, next_text(&table));
    const char *source = next_text(&table);
    set_key(log, &band, BAND_SRC, strcmp(source, ":") == 0 ? "" : source);
    return series_band(&log->profile->recording->series, &band);
}

/* False if the payload is too short for its type. */
static bool read_sample_event(struct eventlog *log, struct event *event)
{
    struct cursor *in = &event->payload;
    if (event->type == EVENT_SAMPLE_BEGIN) {
        ghc_profile_begin_sample(log->profile, event->time_us);
    } else if (event->type == EVENT_BIOGRAPHY_BEGIN) {
        cursor_bytes(in, 8); /* the era; the event itself is written at exit */
        ghc_profile_begin_sample(log->profile, big_endian(in, 8) / 1000);
    } else if (event->type == EVENT_SAMPLE_END) {
        ghc_profile_end_sample(log->profile);
    } else if (event->type == EVENT_SAMPLE_STRING || event->type == EVENT_SAMPLE_COST_CENTRE) {
        cursor_bytes(in, 1); /* the profile's number */
        uint64_t bytes = big_endian(in, 8);
        uint32_t band = event->type == EVENT_SAMPLE_STRING ? band_of_label(log, next_text(in))
                                                           : band_of_stack(log, in);
        ghc_profile_add(log->profile, band, bytes);
    }
    return !in->failed;
}

/* An older GHC marks no end of a sample. It is whole once the next begins, or the runtime stops. */
static void end_unmarked_sample(const struct eventlog *log, uint32_t type)
{
    if (!log->sizes_plus_one[EVENT_SAMPLE_END] &&
        (type == EVENT_SAMPLE_BEGIN || type == EVENT_CAPSET_REMOVE_CAP ||
         type == EVENT_CAPSET_DELETE || type == EVENT_DATA_END))
        ghc_profile_end_sample(log->profile);
}

static void read_samples(struct eventlog *log, struct cursor in)
{
    struct event event;
    size_t offset;
    bool is_whole;
    do {
        offset = cursor_offset(&in);
        is_whole = next_event(log, &in, &event);
        end_unmarked_sample(log, event.type);
    } while (is_whole && read_sample_event(log, &event));

    if (in.failed)
        buffer_format(&log->profile->cut, "is cut short at byte %zu", (size_t)(in.end - in.start));
    else if (event.type != EVENT_DATA_END || cursor_remaining(&in))
        buffer_format(&log->profile->cut, "is damaged at byte %zu", offset);
}

struct error *eventlog_read(struct ghc_profile *profile, struct bytes file)
{
    SCOPED(eventlog_deinit)
    struct eventlog log = {profile, .sizes_plus_one = NEW_ARRAY(uint32_t, UINT16_MAX + 1)};
    u32_vector_push(&log.stack_bands, NO_INDEX);
    struct cursor in = bytes_cursor(file, 0);
    if (!read_header(&log, &in)) {
        buffer_format(&profile->cut, "is %s at byte %zu", in.failed ? "cut short" : "damaged",
                      in.failed ? file.count : cursor_offset(&in));
        return NULL;
    }
    read_definitions(&log, in);
    read_samples(&log, in);
    if (!log.has_profile && !profile->cut.count && !profile->recording->series.censuses.count)
        return error_new("%s is an eventlog without a heap profile; run the program with "
                         "+RTS -hT -l",
                         profile->path);
    return NULL;
}
