#include "analysis/graph/classes.h"

static struct origin_line describe_line(struct recording *recording, struct stack_place place)
{
    const struct frame *frame = place_frame(recording, place);
    struct origin_line line = {place, place_function(recording, place)->name, NO_STRING};
    if (frame->file && frame->line)
        line.src = strings_format(&recording->strings, "%s:%u",
                                  recording_text(recording, frame->file), frame->line);
    return line;
}

static void find_lines(struct classes *classes, struct recording *recording)
{
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, false);
    SCOPED(map_deinit) struct map known = {0};
    classes->site_lines = NEW_ARRAY(uint32_t, recording->sites.count);
    for (size_t site = 0; site < recording->sites.count; site++) {
        struct stack_place place = roles_site(&roles, recording->sites.items[site].stack);
        struct identity identity = place_identity(recording, place, GRAIN_LINE);
        uint32_t line = map_intern(&known, identity.key, identity.subkey, classes->lines.count);
        if (line == classes->lines.count)
            origin_line_vector_push(&classes->lines, describe_line(recording, place));
        classes->site_lines[site] = line;
    }
}

void classes_init(struct classes *classes, struct recording *recording,
                  const struct snapshot *snapshot)
{
    *classes = (struct classes){0};
    find_lines(classes, recording);
    if (!snapshot)
        return;
    SCOPED(map_deinit) struct map known = {0};
    classes->by_type = NEW_ARRAY(uint32_t, snapshot->types.count);
    for (uint32_t i = 0; i < snapshot->types.count; i++) {
        const struct object_type *type = &snapshot->types.items[i];
        classes->by_type[i] = map_intern(&known, (uint64_t)type->name << 32 | type->closure,
                                         type->constructor ? NO_STRING : type->src, i);
    }
}

struct stack_place classes_site_place(const struct classes *classes,
                                      const struct recording *recording, uint32_t site)
{
    struct identity line =
        place_identity(recording, classes_line(classes, site)->place, GRAIN_LINE);
    struct stack_place place = {recording->sites.items[site].stack, 0};
    while (!identity_equal(place_identity(recording, place, GRAIN_LINE), line))
        place = place_caller(recording, place);
    return place;
}

void classes_deinit(struct classes *classes)
{
    origin_line_vector_deinit(&classes->lines);
    free(classes->site_lines);
    free(classes->by_type);
}

const char *object_type_name(const struct recording *recording, const struct object_type *type)
{
    if (!type)
        return NULL;
    return recording_text(recording, type->name          ? type->name
                                     : type->constructor ? type->constructor
                                                         : type->closure);
}
