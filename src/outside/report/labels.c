#include "report/labels.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "analysis/sites/function_name.h"
#include "report/text.h"

enum {
    SHORT_NAME_BYTES = 64,
    LONG_NAME_BYTES = 160
};

/* What can tell two functions apart, in the order in which it is tried. */
enum detail {
    LABEL_DETAIL_NONE,
    LABEL_DETAIL_FILE_PATH,
    LABEL_DETAIL_MODULE,
    LABEL_DETAIL_MODULE_PATH,
    LABEL_DETAIL_LONG_NAME,
    LABEL_DETAIL_START,
    LABEL_DETAIL_COUNT
};

static const char *path_or_mark(const struct recording *recording, uint32_t module)
{
    return module_path(recording, module) ?: "?";
}

static uint64_t key_of(const struct recording *recording, struct stack_place place)
{
    const struct frame *frame = place_frame(recording, place);
    return (uint64_t)frame->file << 32 | frame->function;
}

void labels_add(struct labels *labels, struct stack_place place)
{
    uint64_t key = key_of(labels->recording, place);
    if (map_add(&labels->entries, key, 0))
        u64_vector_push(&labels->keys, key);
}

static void describe(const struct recording *recording, uint64_t key, enum detail detail,
                     struct buffer *out)
{
    const struct function *function = &recording->functions.items[(uint32_t)key];
    const char *name = recording_text(recording, function->name);
    const char *file = recording_text(recording, key >> 32);
    const char *module = path_or_mark(recording, function->module);
    switch (detail) {
    case LABEL_DETAIL_NONE:
        name_shorten(out, name ?: "", SHORT_NAME_BYTES);
        buffer_format(out, " %s", path_base(name && file ? file : module));
        break;
    case LABEL_DETAIL_FILE_PATH:
        buffer_format(out, "%s", file ?: "");
        break;
    case LABEL_DETAIL_MODULE:
    case LABEL_DETAIL_MODULE_PATH:
        buffer_format(out, "%s", detail == LABEL_DETAIL_MODULE ? path_base(module) : module);
        break;
    case LABEL_DETAIL_LONG_NAME:
        name_shorten(out, name ?: "", LONG_NAME_BYTES);
        break;
    default:
        buffer_format(out, "%" PRIx64, name ? function->start : 0);
    }
}

/* Labels that still look the same form a class. A class takes each detail that splits it. */
void labels_resolve(struct labels *labels)
{
    size_t count = labels->keys.count;
    labels->details = NEW_ARRAY(uint8_t, count);
    AUTO(free) uint32_t *classes = NEW_ARRAY(uint32_t, count);
    SCOPED(strings_deinit) struct strings descriptions = {0};
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (enum detail detail = LABEL_DETAIL_NONE; detail < LABEL_DETAIL_COUNT; detail++) {
        SCOPED(map_deinit) struct map parts = {0};
        AUTO(free) uint32_t *part_counts = NEW_ARRAY(uint32_t, count);
        AUTO(free) uint32_t *part_of = NEW_ARRAY(uint32_t, count);
        for (size_t i = 0; i < count; i++) {
            text.count = 0;
            describe(labels->recording, labels->keys.items[i], detail, &text);
            uint32_t fresh = parts.count;
            part_of[i] = map_intern(&parts, classes[i],
                                    strings_intern(&descriptions, buffer_text(&text)), fresh);
            part_counts[classes[i]] += part_of[i] == fresh;
        }
        for (size_t i = 0; i < count; i++) {
            labels->details[i] |= (part_counts[classes[i]] > 1) << detail;
            classes[i] = part_of[i];
        }
    }
}

static bool needs(const struct labels *labels, struct stack_place place, enum detail detail)
{
    uint32_t entry = map_find(&labels->entries, key_of(labels->recording, place), 0);
    return labels->details[entry] >> detail & 1;
}

static void append_module(const struct labels *labels, struct buffer *out, struct stack_place place)
{
    const char *path =
        path_or_mark(labels->recording, place_location(labels->recording, place)->module);
    text_append_safe(out, needs(labels, place, LABEL_DETAIL_MODULE_PATH) ? path : path_base(path));
}

/* A function stands at its entry, and anything finer at its instruction. */
static void append_address(const struct labels *labels, struct buffer *out,
                           struct stack_place place, bool of_function)
{
    const struct location *location = place_location(labels->recording, place);
    uint64_t start = place_function(labels->recording, place)->start;
    if (location->module != NO_INDEX) {
        append_module(labels, out, place);
        buffer_push(out, '+');
    }
    buffer_format(out, "0x%" PRIx64, of_function && start ? start : location->offset);
}

void labels_append_name(const struct labels *labels, struct buffer *out, struct stack_place place,
                        enum grain grain)
{
    const struct recording *recording = labels->recording;
    const char *name = place_name(recording, place);
    uint32_t module = place_location(recording, place)->module;
    if (grain == GRAIN_MODULE) {
        text_append_safe(out, module == NO_INDEX ? "(no module)" : path_or_mark(recording, module));
    } else if (!name) {
        append_address(labels, out, place, grain == GRAIN_FUNCTION);
    } else if (labels->in_full) {
        text_append_safe(out, name);
    } else {
        SCOPED(buffer_deinit) struct buffer shorter = {0};
        name_shorten(&shorter, name,
                     needs(labels, place, LABEL_DETAIL_LONG_NAME) ? LONG_NAME_BYTES
                                                                  : SHORT_NAME_BYTES);
        text_append_safe(out, buffer_text(&shorter));
    }
}

static const char *relative_to_here(const char *path)
{
    char here[PATH_MAX];
    size_t length = getcwd(here, sizeof here) ? strlen(here) : 0;
    bool beneath = length && strncmp(path, here, length) == 0 && path[length] == '/';
    return beneath ? path + length + 1 : path;
}

void labels_append_place(const struct labels *labels, struct buffer *out, struct stack_place place,
                         enum grain grain, bool with_path)
{
    if (grain == GRAIN_MODULE)
        return;
    const struct recording *recording = labels->recording;
    const struct frame *frame = place_frame(recording, place);
    const struct function *function = place_function(recording, place);
    bool declared = grain == GRAIN_FUNCTION && function->file;
    const char *file = recording_text(recording, declared ? function->file : frame->file);
    uint32_t line = declared ? function->line : grain == GRAIN_FUNCTION ? 0 : frame->line;
    if (file) {
        with_path |= labels->in_full || needs(labels, place, LABEL_DETAIL_FILE_PATH);
        text_format_safe(out, "  %s", with_path ? relative_to_here(file) : path_base(file));
        if (line)
            buffer_format(out, ":%u", line);
    }
    /* A mere label, such as that of the blocks from before `attach`, is at no address. */
    const struct location *location = place_location(recording, place);
    if (!function->name || (location->module == NO_INDEX && !location->offset))
        return;
    bool with_offset =
        needs(labels, place, LABEL_DETAIL_START) || (!line && grain != GRAIN_FUNCTION);
    bool in_program =
        function->module != NO_INDEX &&
        recording->modules.items[function->module].path == recording->process.executable;
    if (!with_offset && file && in_program && !needs(labels, place, LABEL_DETAIL_MODULE) &&
        !needs(labels, place, LABEL_DETAIL_MODULE_PATH))
        return;
    buffer_format(out, "  (");
    if (with_offset)
        append_address(labels, out, place, grain == GRAIN_FUNCTION);
    else
        append_module(labels, out, place);
    buffer_push(out, ')');
}

void labels_deinit(struct labels *labels)
{
    map_deinit(&labels->entries);
    u64_vector_deinit(&labels->keys);
    free(labels->details);
}
