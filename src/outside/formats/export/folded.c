/* Folded stacks, for flamegraph.pl and its kin: `main;parse;grow 4096`. */
#include "formats/export/export.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/distinct_names.h"
#include "report/text.h"

/* The format has no escapes. A semicolon would end the frame, and a last word that is a number
 * would be read as the first of two counts. */
static uint32_t intern_frame(struct strings *frames, const char *name)
{
    SCOPED(buffer_deinit) struct buffer safe = {0};
    text_append_safe(&safe, name);
    char *text = buffer_text(&safe), *space = strrchr(text, ' ');
    for (char *semicolon = text; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ':';
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    return strings_intern(frames, text);
}

/* A line of the output, or the start of some. */
struct line {
    uint32_t frame, caller; /* the caller is an earlier line, or NO_INDEX */
    uint64_t weight;
};

DEFINE_VECTOR(line_vector, struct line)

struct folder {
    struct strings frames;
    struct line_vector lines;
    struct map frames_by_name, lines_by_step;
};

static uint32_t extend(struct folder *folder, uint32_t caller, uint32_t frame)
{
    uint32_t line = map_intern(&folder->lines_by_step, caller, frame, folder->lines.count);
    if (line == folder->lines.count)
        line_vector_push(&folder->lines, (struct line){frame, caller, 0});
    return line;
}

static uint32_t frame_at(struct folder *folder, struct distinct_names *names,
                         struct stack_place place)
{
    uint32_t name = distinct_names_get(names, place);
    uint32_t frame = map_find(&folder->frames_by_name, name, 0);
    return frame != NO_INDEX
               ? frame
               : map_intern(&folder->frames_by_name, name, 0,
                            intern_frame(&folder->frames, strings_get(&names->strings, name)));
}

/* The line of each stack. The caller frees the array. */
static uint32_t *find_lines(struct folder *folder, const struct recording *recording)
{
    SCOPED(distinct_names_deinit) struct distinct_names names = distinct_names_init(recording);
    uint32_t *lines = NEW_ARRAY(uint32_t, recording->stacks.count);
    for (uint32_t stack = 0; stack < recording->stacks.count; stack++) {
        uint32_t caller = recording->stacks.items[stack].caller;
        uint32_t line = stack_is_end(caller) ? NO_INDEX : lines[caller];
        if (stack_end_name(caller))
            line = extend(folder, line, intern_frame(&folder->frames, stack_end_name(caller)));
        struct stack_place place = {stack, 0};
        for (place.position = place_location(recording, place)->frame_count; place.position--;)
            line = extend(folder, line, frame_at(folder, &names, place));
        lines[stack] = line;
    }
    return lines;
}

static void folder_deinit(struct folder *folder)
{
    strings_deinit(&folder->frames);
    line_vector_deinit(&folder->lines);
    map_deinit(&folder->frames_by_name);
    map_deinit(&folder->lines_by_step);
}

void folded_write(FILE *out, const struct recording *recording, const uint64_t *weights)
{
    SCOPED(folder_deinit) struct folder folder = {0};
    AUTO(free) uint32_t *lines = find_lines(&folder, recording);
    for (size_t site = 0; site < recording->sites.count; site++)
        folder.lines.items[lines[recording->sites.items[site].stack]].weight += weights[site];
    SCOPED(u32_vector_deinit) struct u32_vector frames = {0};
    for (uint32_t last = 0; last < folder.lines.count; last++) {
        uint64_t weight = folder.lines.items[last].weight;
        if (!weight)
            continue;
        for (uint32_t at = last; at != NO_INDEX; at = folder.lines.items[at].caller)
            u32_vector_push(&frames, folder.lines.items[at].frame);
        while (frames.count) {
            fputs_unlocked(strings_get(&folder.frames, frames.items[--frames.count]), out);
            putc_unlocked(frames.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", weight);
    }
}
