#include "analysis/graph/classes.h"

#include <string.h>

enum {
    MOST_UNNAMED_WRAPPERS = 2
};

static bool is_wrapper(const struct recording *recording, struct stack_place place)
{
    static const char *const words[] = {"malloc", "calloc", "realloc", "strdup", "strndup"};
    const char *name = place_name(recording, place);
    for (size_t i = 0; name && i < ARRAY_COUNT(words); i++) {
        const char *found = strcasestr(name, words[i]);
        /* Not `ItemAllocator`, nor `preallocate`. */
        if (found && !(found[1] == 'A' && found > name) &&
            !starts_with(found + strlen(words[i]), "at"))
            return true;
    }
    return false;
}

static struct stack_place skip_wrappers(struct roles *roles, uint8_t *wrappers,
                                        struct stack_place place)
{
    const struct recording *recording = roles->recording;
    for (;;) {
        uint8_t *verdict = &wrappers[place_frame(recording, place)->function];
        if (!*verdict)
            *verdict = 1 + is_wrapper(recording, place);
        if (*verdict == 1)
            return place;
        struct stack_place caller = roles_skip_runtime(roles, place_caller(recording, place));
        if (stack_is_end(caller.stack))
            return place;
        place = caller;
    }
}

/* Code without a name is taken for a wrapper if the sites that share it ask for different sizes. */
static bool skip_unnamed_wrappers(struct roles *roles, uint8_t *wrappers,
                                  struct stack_place *places)
{
    const struct recording *recording = roles->recording;
    AUTO(free) uint64_t *sizes = NEW_ARRAY(uint64_t, recording->locations.count);
    bool has_moved = false;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < recording->sites.count; i++) {
            if (place_function(recording, places[i])->name)
                continue;
            struct amount total = recording->sites.items[i].total;
            uint64_t size = total.bytes / max_u64(total.blocks, 1) + 1;
            uint64_t *known = &sizes[recording->stacks.items[places[i].stack].location];
            if (pass == 0) {
                *known = !*known || *known == size ? size : UINT64_MAX;
                continue;
            }
            struct stack_place caller =
                roles_skip_runtime(roles, place_caller(recording, places[i]));
            if (*known == UINT64_MAX && !stack_is_end(caller.stack)) {
                places[i] = skip_wrappers(roles, wrappers, caller);
                has_moved = true;
            }
        }
    }
    return has_moved;
}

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
    AUTO(free) uint8_t *wrappers = NEW_ARRAY(uint8_t, recording->functions.count);
    SCOPED(map_deinit) struct map known = {0};
    classes->site_lines = NEW_ARRAY(uint32_t, recording->sites.count);
    AUTO(free) struct stack_place *places = NEW_ARRAY(struct stack_place, recording->sites.count);
    for (size_t site = 0; site < recording->sites.count; site++)
        places[site] = skip_wrappers(&roles, wrappers,
                                     roles_owner(&roles, recording->sites.items[site].stack));
    for (unsigned round = 0; round < MOST_UNNAMED_WRAPPERS; round++)
        if (!skip_unnamed_wrappers(&roles, wrappers, places))
            break;
    for (size_t site = 0; site < recording->sites.count; site++) {
        struct stack_place place = places[site];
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
