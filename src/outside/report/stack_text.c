#include "report/stack_text.h"

#include "analysis/sites/distinct_names.h"
#include "analysis/sites/function_name.h"
#include "analysis/sites/totals.h"

enum {
    LONGEST_CYCLE = 8, /* in frames, of a recursion that is folded */
    ORIGIN_NAME_BYTES = 48
};

/* A frame to show, and the folded frames between it and the one before. */
struct shown_frame {
    struct stack_place place;
    uint32_t folded_before;
    bool follows_dependency; /* some of those are not the runtime's */
};

DEFINE_VECTOR(shown_vector, struct shown_frame)

/* Returns the end that the walk reached, or STACK_COMPLETE if the grouping stopped it. */
static uint32_t collect(struct page *page, struct stack_place place, struct grouping grouping,
                        struct shown_vector *frames)
{
    bool only_runtime = stack_is_end(roles_skip_runtime(&page->roles, place).stack);
    bool only_folded = stack_is_end(roles_skip_folded(&page->roles, place).stack);
    struct shown_frame next = {0};
    for (uint32_t depth = 0; depth < grouping.depth; depth++) {
        if (stack_is_end(place.stack))
            return place.stack;
        enum frame_role role = roles_get(&page->roles, place);
        if (role == ROLE_STARTUP && frames->count)
            break;
        bool is_folded =
            role == ROLE_RUNTIME ? !only_runtime : role == ROLE_DEPENDENCY && !only_folded;
        if (is_folded && grouping.grain != GRAIN_MODULE) {
            next.folded_before += frames->count > 0;
            next.follows_dependency |= role == ROLE_DEPENDENCY;
        } else {
            next.place = place;
            shown_vector_push(frames, next);
            next = (struct shown_frame){0};
        }
        place = grouping_step(page->recording, place, grouping.grain);
    }
    return STACK_COMPLETE;
}

/* The first of the program's own frames; failing that, the first. */
static size_t find_marked(struct page *page, const struct shown_vector *frames)
{
    for (size_t i = 0; i < frames->count; i++)
        if (roles_get(&page->roles, frames->items[i].place) == ROLE_OWN)
            return i;
    return 0;
}

static bool same_function(const struct page *page, const struct shown_frame *a,
                          const struct shown_frame *b)
{
    return identity_equal(place_identity(page->recording, a->place, GRAIN_FUNCTION),
                          place_identity(page->recording, b->place, GRAIN_FUNCTION));
}

struct recursion {
    size_t cycle, rounds;
};

/* How often the frames from @at on repeat a cycle of at most @longest frames just before it. Short
 * repetitions are cheaper to read than to explain, and give no rounds. */
static struct recursion find_recursion(const struct page *page, const struct shown_vector *frames,
                                       size_t at, size_t longest)
{
    for (size_t cycle = 1; cycle <= min_u64(longest, LONGEST_CYCLE); cycle++) {
        size_t end = at;
        while (end < frames->count &&
               same_function(page, &frames->items[end], &frames->items[end - cycle]))
            end++;
        size_t rounds = (end - at) / cycle;
        if (rounds * cycle >= 3)
            return (struct recursion){cycle, rounds};
    }
    return (struct recursion){0};
}

static PRINTF_LIKE(2, 3) void print_note(struct page *page, const char *format, ...)
{
    AUTO(free) char *note = FORMAT_ARGUMENTS(format);
    page_line(page, INK_FAINT, "    ... %s", note);
}

static void print_frame(struct page *page, struct stack_place place, enum grain grain, bool marked)
{
    page_format(page, marked ? INK_STRONG : INK_PLAIN, marked ? "  > " : "    ");
    page_frame(page, place, grain, marked ? INK_STRONG : INK_PLAIN);
    if (grain != GRAIN_MODULE && place_is_inlined(page->recording, place))
        page_format(page, INK_FAINT, "  [inlined]");
    page_plain(page, "\n");
    if (marked && (grain == GRAIN_STACK || grain == GRAIN_LINE))
        page_source_line(page, place, 8);
}

static const char *describe_end(uint32_t end)
{
    if (end == STACK_CUT)
        return "cut at the depth limit";
    return end == STACK_BROKEN ? "broken: the next caller could not be found" : NULL;
}

void stack_text_print(struct page *page, struct stack_place place, struct grouping grouping,
                      size_t most_frames)
{
    SCOPED(shown_vector_deinit) struct shown_vector frames = {0};
    const char *end = describe_end(collect(page, place, grouping, &frames));
    size_t marked = find_marked(page, &frames), at = 0;
    size_t unbroken = 0; /* frames shown since the last that were left out */
    bool fold = !page->style->all_frames;
    for (size_t shown = 0; at < frames.count;) {
        struct recursion recursion = find_recursion(page, &frames, at, fold ? unbroken : 0);
        if (recursion.rounds) {
            print_note(page, "recursion: the %s above, %s more",
                       recursion.cycle == 1 ? "function"
                                            : text_counted(recursion.cycle, "function").text,
                       text_counted(recursion.rounds, "time").text);
            at += recursion.rounds * recursion.cycle;
            unbroken = 0;
        } else if (fold && at + 1 < marked && shown >= most_frames / 2) {
            print_note(page, "%s", text_counted(marked - at, "library frame").text);
            at = marked;
            unbroken = 0;
        } else if (fold && at > marked && shown >= most_frames && at + 1 < frames.count) {
            break;
        } else {
            if (frames.items[at].folded_before)
                print_note(page, "%s",
                           text_counted(frames.items[at].folded_before,
                                        frames.items[at].follows_dependency ? "dependency frame"
                                                                            : "runtime frame")
                               .text);
            print_frame(page, frames.items[at].place, grouping.grain, at == marked);
            at++, shown++, unbroken++;
        }
    }
    if (at < frames.count)
        print_note(page, "%s%s%s", text_counted(frames.count - at, "more frame").text,
                   end ? ", then " : "", end ?: "");
    else if (end)
        print_note(page, "%s", end);
}

static bool is_whole(struct grouping grouping)
{
    return grouping.grain == GRAIN_STACK && grouping.depth == WHOLE_STACK;
}

void stack_text_print_group(struct page *page, const struct group *group, struct grouping grouping,
                            size_t most_frames)
{
    stack_text_print(page,
                     is_whole(grouping) ? roles_site(&page->roles, group->sum.stack) : group->place,
                     grouping, most_frames);
}

/* Names what the frame at @first has called. */
static void print_callee(struct page *page, uint32_t stack, struct stack_place first,
                         uint32_t allocator)
{
    const struct recording *recording = page->recording;
    SCOPED(buffer_deinit) struct buffer callee = {0};
    if (allocator != NO_INDEX)
        buffer_format(&callee, "%s", allocator_names[allocator]);
    for (struct stack_place place = {stack, 0};
         place.stack != first.stack || place.position != first.position;
         place = place_caller(recording, place)) {
        callee.count = 0;
        /* The offset of a wrapper is what --alloc-fn would take, but the runtime's says nothing. */
        if (place_name(recording, place) || roles_get(&page->roles, place) != ROLE_RUNTIME)
            place_append_name(recording, place, &callee);
    }
    if (!callee.count)
        return;
    SCOPED(buffer_deinit) struct buffer shorter = {0};
    name_shorten(&shorter, buffer_text(&callee), ORIGIN_NAME_BYTES);
    text_format_safe(&page->text, ", from %s", buffer_text(&shorter));
}

void stack_text_print_whole(struct page *page, uint32_t stack, size_t most_frames)
{
    stack_text_print(page, (struct stack_place){stack, 0}, WHOLE_STACKS, most_frames);
}

void stack_text_print_site(struct page *page, uint32_t stack, size_t most_frames)
{
    stack_text_print(page, roles_site(&page->roles, stack), WHOLE_STACKS, most_frames);
}

void stack_text_origin(struct page *page, const struct group *group, struct grouping grouping)
{
    if (is_whole(grouping))
        stack_text_origin_whole(page, group->sum.stack, group->sum.allocator);
}

void stack_text_origin_whole(struct page *page, uint32_t stack, uint32_t allocator)
{
    print_callee(page, stack, roles_site(&page->roles, stack), allocator);
}

void stack_text_callee(struct page *page, uint32_t stack)
{
    print_callee(page, stack, roles_first_shown(&page->roles, stack), NO_INDEX);
}
