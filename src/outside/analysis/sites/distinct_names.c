#include "analysis/sites/distinct_names.h"

#include <inttypes.h>

#include "base/buffer.h"

/* What is added to a name, in the order in which it is tried. */
enum suffix {
    SUFFIX_NONE,
    SUFFIX_SHORT,
    SUFFIX_MODULE,
    SUFFIX_FULL
};

static void append_address(struct buffer *out, const char *module, uint64_t offset, bool in_full)
{
    if (module)
        buffer_format(out, "%s+", in_full ? module : path_base(module));
    buffer_format(out, "0x%" PRIx64, offset);
}

static uint32_t describe(const struct distinct_names *names, const struct function *function,
                         enum suffix suffix, struct strings *strings)
{
    const struct recording *recording = names->recording;
    const char *name = recording_text(recording, names->is_generic ? function_generic_name(function)
                                                                   : function->name);
    const char *file = recording_text(recording, function->file);
    const char *module = module_path(recording, function->module);
    bool in_full = suffix == SUFFIX_FULL;
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!name) {
        append_address(&text, module, function->start, in_full);
    } else if (suffix == SUFFIX_NONE) {
        buffer_format(&text, "%s", name);
    } else {
        buffer_format(&text, "%s [", name);
        if (!file)
            append_address(&text, module, function->start, in_full);
        else
            buffer_format(&text, "%s:%u", in_full ? file : path_base(file), function->line);
        if (file && module && suffix >= SUFFIX_MODULE)
            buffer_format(&text, ", %s", in_full ? module : path_base(module));
        buffer_push(&text, ']');
    }
    return strings_intern(strings, buffer_text(&text));
}

/* Gives the name with @suffix to each function that has none yet, and is alone in reading so. */
static void try_suffix(struct distinct_names *names, const uint32_t *full_names, enum suffix suffix)
{
    const struct function_vector *functions = &names->recording->functions;
    AUTO(free) uint32_t *tried = NEW_ARRAY(uint32_t, functions->count);
    SCOPED(map_deinit) struct map first_takers = {0};
    SCOPED(map_deinit) struct map contested = {0};
    for (size_t i = 0; i < functions->count; i++) {
        if (names->by_function[i] || !full_names[i])
            continue;
        tried[i] = describe(names, &functions->items[i], suffix, &names->strings);
        if (map_intern(&first_takers, tried[i], 0, full_names[i]) != full_names[i])
            map_intern(&contested, tried[i], 0, 0);
    }
    for (size_t i = 0; i < functions->count; i++)
        if (tried[i] && map_find(&contested, tried[i], 0) == NO_INDEX)
            names->by_function[i] = tried[i];
}

static struct distinct_names name_all(const struct recording *recording, bool is_generic)
{
    const struct function_vector *functions = &recording->functions;
    struct distinct_names names = {recording, .by_function = NEW_ARRAY(uint32_t, functions->count),
                                   .is_generic = is_generic};
    SCOPED(strings_deinit) struct strings full_texts = {0};
    AUTO(free) uint32_t *full_names = NEW_ARRAY(uint32_t, functions->count);
    for (size_t i = 0; i < functions->count; i++)
        if (functions->items[i].name || functions->items[i].start)
            full_names[i] = describe(&names, &functions->items[i], SUFFIX_FULL, &full_texts);
    for (enum suffix suffix = SUFFIX_NONE; suffix <= SUFFIX_FULL; suffix++)
        try_suffix(&names, full_names, suffix);
    return names;
}

struct distinct_names distinct_names_init(const struct recording *recording)
{
    return name_all(recording, false);
}

struct distinct_names distinct_names_init_generic(const struct recording *recording)
{
    return name_all(recording, true);
}

void distinct_names_deinit(struct distinct_names *names)
{
    strings_deinit(&names->strings);
    free(names->by_function);
}

void place_append_name(const struct recording *recording, struct stack_place place,
                       struct buffer *out)
{
    const char *name = place_name(recording, place);
    const struct location *location = place_location(recording, place);
    if (name)
        buffer_format(out, "%s", name);
    else
        append_address(out, module_path(recording, location->module), location->offset, false);
}

uint32_t distinct_names_get(struct distinct_names *names, struct stack_place place)
{
    const struct recording *recording = names->recording;
    uint32_t name = names->by_function[place_frame(recording, place)->function];
    if (name)
        return name;
    SCOPED(buffer_deinit) struct buffer text = {0};
    place_append_name(recording, place, &text);
    return strings_intern(&names->strings, buffer_text(&text));
}

const char *stack_end_name(uint32_t end)
{
    if (end == STACK_CUT)
        return "(cut at the depth limit)";
    return end == STACK_BROKEN ? "(callers not found)" : NULL;
}
