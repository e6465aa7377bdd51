#include "formats/suppress/suppressor.h"

#include <string.h>

#include "base/glob.h"
#include "formats/text_lines.h"

enum {
    MOST_NAMES = 5
};

/* All that a pattern can ask of a frame. Unknown text is NULL. */
struct frame_facts {
    const char *names[MOST_NAMES], *objects[2], *file;
    const char *inlined_name;
    bool is_callee; /* its objects are where Valgrind has it */
    uint32_t line;
};

/* A frame is tested against each pattern once, and then known by the patterns that it matches. */
struct suppressor {
    const struct suppressions *suppressions;
    struct recording *recording;
    uint32_t *rows;     /* by entry, in the recording's list */
    struct strings own; /* names of callees, and modules' real paths */
    struct map real_paths;
    struct map frames; /* from a frame, or a callee, to its place in `match_ranges` */
    struct range_vector match_ranges; /* within `matches` */
    struct u32_vector matches;        /* indexes of patterns, ascending for each frame */
    struct u32_vector stack;          /* the frames in question, as places in `match_ranges` */
    uint32_t *seen_in, question; /* by pattern, the latest question with a frame that matches */
};

/* Lists the entries in `recording->suppressions`, where those that are there keep their counts.
 * Both arguments must outlive the result. */
static struct suppressor suppressor_init(const struct suppressions *suppressions,
                                         struct recording *recording)
{
    struct suppressor suppressor = {suppressions, recording,
                                    .rows = NEW_ARRAY(uint32_t, suppressions->entries.count),
                                    .seen_in = NEW_ARRAY(uint32_t, suppressions->patterns.count)};
    struct suppression_vector *list = &recording->suppressions;
    SCOPED(map_deinit) struct map rows = {0};
    VECTOR_EACH (row, list)
        map_intern(&rows, (uint64_t)row->name << 32 | row->file, row->line, row - list->items);
    for (size_t i = 0; i < suppressions->entries.count; i++) {
        const struct suppression_entry *entry = &suppressions->entries.items[i];
        struct suppression row = {.name = strings_intern(&recording->strings, entry->name),
                                  .file = strings_intern(&recording->strings, entry->file),
                                  .line = entry->line};
        suppressor.rows[i] =
            map_intern(&rows, (uint64_t)row.name << 32 | row.file, row.line, list->count);
        if (suppressor.rows[i] == list->count)
            suppression_vector_push(list, row);
    }
    return suppressor;
}

static void suppressor_deinit(struct suppressor *suppressor)
{
    free(suppressor->rows);
    strings_deinit(&suppressor->own);
    map_deinit(&suppressor->real_paths);
    map_deinit(&suppressor->frames);
    range_vector_deinit(&suppressor->match_ranges);
    u32_vector_deinit(&suppressor->matches);
    u32_vector_deinit(&suppressor->stack);
    free(suppressor->seen_in);
}

static bool any_matches(const char *glob, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (glob_matches(glob, texts[i]))
            return true;
    return false;
}

/* Each compiler spells an inlined function's template arguments in its own way. */
static bool is_instance_of(const char *glob, const char *inlined_name)
{
    size_t length = inlined_name ? strlen(inlined_name) : 0;
    return length && strncmp(glob, inlined_name, length) == 0 && glob[length] == '<';
}

static bool pattern_matches(const struct frame_pattern *pattern, const struct frame_facts *frame)
{
    const char *glob = pattern->glob;
    switch (pattern->kind) {
    case PATTERN_FUNCTION:
        return any_matches(glob, frame->names, MOST_NAMES) ||
               is_instance_of(glob, frame->inlined_name) ||
               (!frame->names[0] && glob_matches(glob, "???"));
    case PATTERN_OBJECT:
        return any_matches(glob, frame->objects, 2) ||
               (!frame->objects[0] && glob_matches(glob, "???"));
    case PATTERN_SOURCE:
        return frame->file && (!pattern->line || pattern->line == frame->line) &&
               (glob_matches(glob, path_base(frame->file)) || glob_matches(glob, frame->file));
    case PATTERN_ANYTHING:
        return glob_matches(glob, frame->names[0]) || glob_matches(glob, frame->file) ||
               (frame->inlined_name && glob_matches(glob, frame->inlined_name)) ||
               (!frame->is_callee && any_matches(glob, frame->objects, 2));
    default:
        return false;
    }
}

static void find_matches(struct suppressor *suppressor, const struct frame_facts *frame)
{
    const struct frame_pattern_vector *patterns = &suppressor->suppressions->patterns;
    size_t first = suppressor->matches.count;
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(&patterns->items[i], frame))
            u32_vector_push(&suppressor->matches, i);
    range_vector_push(&suppressor->match_ranges, (struct range){first, suppressor->matches.count});
}

/* Valgrind names a library by its file, and the loader by a link to that. */
static const char *real_path_of(struct suppressor *suppressor, uint32_t module)
{
    uint32_t string = map_find(&suppressor->real_paths, module, 0);
    if (string == NO_INDEX) {
        const char *path = module_path(suppressor->recording, module);
        AUTO(free) char *real = path ? realpath(path, NULL) : NULL;
        string =
            map_intern(&suppressor->real_paths, module, 0, strings_intern(&suppressor->own, real));
    }
    return strings_get(&suppressor->own, string);
}

static uint32_t learn_frame(struct suppressor *suppressor, struct stack_place place)
{
    const struct recording *recording = suppressor->recording;
    const struct frame *frame = place_frame(recording, place);
    size_t fresh = suppressor->match_ranges.count;
    uint32_t index = map_intern(&suppressor->frames, frame - recording->frames.items, 0, fresh);
    if (index != fresh)
        return index;
    const struct function *function = place_function(recording, place);
    const char *name = place_generic_name(recording, place);
    const char *symbol = recording_text(recording, function->symbol);
    uint32_t module = place_location(recording, place)->module;
    AUTO(free)
    char *unversioned = symbol ? memory_format("%.*s", (int)strcspn(symbol, "@"), symbol) : NULL;
    struct frame_facts facts = {
        .names = {name ?: symbol, unversioned, [4] = place_name(recording, place)},
        .objects = {module_path(recording, module), real_path_of(suppressor, module)},
        .file = recording_text(recording, frame->file),
        .line = frame->line};
    SCOPED(buffer_deinit) struct buffer last_name = {0};
    if (name && place_is_inlined(recording, place)) {
        finding_append_inlined_name(&last_name, name);
        facts.names[2] = facts.inlined_name = buffer_text(&last_name);
        facts.names[3] = "UnknownInlinedFun"; /* where Valgrind cannot follow the DWARF */
    }
    if (name && starts_with(name, "__libc_start_"))
        facts.names[3] = "(below main)";
    find_matches(suppressor, &facts);
    return index;
}

static uint32_t learn_callee(struct suppressor *suppressor, struct span name)
{
    uint32_t string = strings_intern_bytes(&suppressor->own, name.start, name.length);
    size_t fresh = suppressor->match_ranges.count;
    uint32_t index = map_intern(&suppressor->frames, string, 1, fresh);
    if (index != fresh)
        return index;
    struct frame_facts facts = {
        .names = {NULL, strings_get(&suppressor->own, string)},
        .objects = {"/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so",
                    "/usr/lib/valgrind/vgpreload_memcheck-amd64-linux.so"},
        .is_callee = true};
    facts.names[0] = span_take(&name, "_Znw")   ? "operator new(unsigned long)"
                     : span_take(&name, "_Zna") ? "operator new[](unsigned long)"
                                                : facts.names[1];
    find_matches(suppressor, &facts);
    return index;
}

static void push_frame(struct suppressor *suppressor, uint32_t frame)
{
    u32_vector_push(&suppressor->stack, frame);
    struct range range = suppressor->match_ranges.items[frame];
    for (size_t i = range.start; i < range.end; i++)
        suppressor->seen_in[suppressor->matches.items[i]] = suppressor->question;
}

static void set_stack(struct suppressor *suppressor, struct span callee, uint32_t stack)
{
    suppressor->stack.count = 0;
    suppressor->question++;
    while (callee.length)
        push_frame(suppressor, learn_callee(suppressor, span_split(&callee, ' ')));
    STACK_EACH (place, suppressor->recording, stack)
        push_frame(suppressor, learn_frame(suppressor, place));
}

static bool frame_matches(const struct suppressor *suppressor, size_t depth, uint32_t pattern)
{
    struct range range = suppressor->match_ranges.items[suppressor->stack.items[depth]];
    for (size_t i = range.start; i < range.end; i++)
        if (suppressor->matches.items[i] >= pattern)
            return suppressor->matches.items[i] == pattern;
    return false;
}

/* As a glob, with "..." for the star, and any frames after the last pattern. */
static bool stack_matches_from(const struct suppressor *suppressor,
                               const struct suppression_entry *entry, size_t depth)
{
    const struct frame_pattern *patterns = suppressor->suppressions->patterns.items;
    const uint32_t *first = suppressor->suppressions->frames.items + entry->first_frame;
    const uint32_t *end = first + entry->frame_count, *next, *after_gap = NULL;
    for (next = end; next-- > first;)
        if (suppressor->seen_in[*next] != suppressor->question &&
            patterns[*next].kind != PATTERN_GAP)
            return false;
    size_t retry = 0;
    for (next = first; next < end;) {
        if (patterns[*next].kind == PATTERN_GAP) {
            after_gap = ++next;
            retry = depth;
        } else if (depth < suppressor->stack.count && frame_matches(suppressor, depth, *next)) {
            next++;
            depth++;
        } else if (depth < suppressor->stack.count && after_gap) {
            next = after_gap;
            depth = ++retry;
        } else {
            return false;
        }
    }
    return true;
}

static bool stack_matches(const struct suppressor *suppressor,
                          const struct suppression_entry *entry, const struct finding *finding)
{
    for (size_t depth = 0; depth <= finding->optional_frames; depth++)
        if (stack_matches_from(suppressor, entry, depth))
            return true;
    return false;
}

static bool is_for(const struct suppression_entry *entry, const struct finding *finding)
{
    size_t compared = finding->has_any_size ? strlen("Addr") : SIZE_MAX;
    return (strncmp(entry->kind, finding->kind, compared) == 0 ||
            strcmp(entry->kind, finding->other_kind ?: "") == 0) &&
           (entry->leak_kinds >> finding->leak_kind & 1) &&
           (!entry->detail || call_parameter_matches(&finding->parameter, entry->detail));
}

/* The first entry that hides @finding, or NULL. The caller adds to its `errors` or `leaks`. */
static struct suppression *suppressor_match(struct suppressor *suppressor, struct finding finding)
{
    const struct suppression_entry_vector *entries = &suppressor->suppressions->entries;
    struct span ways = {finding.callee, strlen(finding.callee ?: "")};
    size_t first = entries->count;
    do {
        set_stack(suppressor, span_split(&ways, '|'), finding.stack);
        for (size_t i = 0; i < first; i++)
            if (entries->items[i].kind && stack_matches(suppressor, &entries->items[i], &finding) &&
                is_for(&entries->items[i], &finding))
                first = i;
    } while (ways.length);
    return first == entries->count
               ? NULL
               : &suppressor->recording->suppressions.items[suppressor->rows[first]];
}

static bool hide_leak(struct suppressor *suppressor, const struct leak *leak)
{
    struct suppression *entry =
        suppressor_match(suppressor, finding_of_leak(suppressor->recording, leak));
    if (entry) {
        amount_add(&entry->leaks, leak->amount);
        leak_vector_push(&suppressor->recording->suppressed_leaks, *leak);
    }
    return entry;
}

static bool hide_error(struct suppressor *suppressor, const struct memory_error *error)
{
    struct suppression *entry =
        suppressor_match(suppressor, finding_of_error(suppressor->recording, error));
    if (entry)
        entry->errors += error->count;
    return entry;
}

void suppressor_hide_leaks(const struct suppressions *suppressions, struct recording *recording)
{
    if (!suppressions->entries.count)
        return;
    SCOPED(suppressor_deinit)
    struct suppressor suppressor = suppressor_init(suppressions, recording);
    VECTOR_KEEP(leak, &recording->leaks, !hide_leak(&suppressor, leak));
}

void suppressor_hide_errors(const struct suppressions *suppressions, struct recording *recording)
{
    if (!suppressions->entries.count || !recording->errors.count)
        return;
    SCOPED(suppressor_deinit)
    struct suppressor suppressor = suppressor_init(suppressions, recording);
    VECTOR_KEEP(error, &recording->errors, !hide_error(&suppressor, error));
}

bool suppressor_hides(const struct suppressions *suppressions, struct recording *recording,
                      struct finding finding)
{
    if (!suppressions->entries.count)
        return false;
    SCOPED(suppressor_deinit)
    struct suppressor suppressor = suppressor_init(suppressions, recording);
    return suppressor_match(&suppressor, finding);
}

void suppressor_restore_leaks(struct recording *recording)
{
    leak_vector_push_all(&recording->leaks, &recording->suppressed_leaks);
    recording->suppressed_leaks.count = recording->suppressions.count = 0;
}
