#include "analysis/sites/frames.h"

#include "analysis/sites/allocator_frames.h"
#include "analysis/sites/provenance.h"

struct identity place_identity(const struct recording *recording, struct stack_place place,
                               enum grain grain)
{
    if (grain == GRAIN_MODULE)
        return (struct identity){place_location(recording, place)->module, 0};
    const struct frame *frame = place_frame(recording, place);
    const struct function *function = &recording->functions.items[frame->function];
    if (grain == GRAIN_FUNCTION && (function->name || function->start))
        return (struct identity){frame->function, 1};
    if (grain == GRAIN_LINE && frame->line)
        return (struct identity){(uint64_t)frame->file << 32 | frame->function, frame->line};
    uint64_t location = recording->stacks.items[place.stack].location;
    return (struct identity){(uint64_t)place.position << 32 | location, 0};
}

/* A function's entry in `by_function` is its role and these. */
enum {
    ROLE_BITS = 0x7,
    SOUNDS_LIKE_WRAPPER = 1 << 3,
    CALLS_ALLOCATOR = 1 << 4,
    IS_CHOSEN_ALLOCATOR = 1 << 5,
    /* Between a function that calls the program's allocator and the C library's. */
    DEEPEST_ALLOCATOR = 16
};

static uint8_t classify(const struct recording *recording, const struct frame *frame)
{
    const struct function *function = &recording->functions.items[frame->function];
    const char *name = recording_text(recording, function_generic_name(function));
    uint8_t facts = provenance_guess(recording, frame);
    if (VECTOR_ANY(pattern, &recording->chosen_as_mine,
                   provenance_matches(recording, frame, recording_text(recording, *pattern))))
        facts = ROLE_OWN;
    else if (recording->chosen_as_mine.count && facts == ROLE_OWN)
        facts = ROLE_LIBRARY;
    if (provenance_sounds_like_wrapper(name))
        facts |= SOUNDS_LIKE_WRAPPER;
    if (provenance_calls_allocator(name))
        facts |= CALLS_ALLOCATOR;
    if (VECTOR_ANY(chosen, &recording->chosen_allocators,
                   provenance_is_named(recording, function, recording_text(recording, *chosen))))
        facts |= IS_CHOSEN_ALLOCATOR;
    return facts;
}

struct roles roles_init(const struct recording *recording, bool all_frames)
{
    return (struct roles){recording, all_frames, NEW_ARRAY(uint8_t, recording->functions.count)};
}

void roles_deinit(struct roles *roles)
{
    free(roles->by_function);
}

static uint8_t facts_of(struct roles *roles, struct stack_place place)
{
    const struct frame *frame = place_frame(roles->recording, place);
    uint8_t *facts = &roles->by_function[frame->function];
    if (unlikely(!*facts))
        *facts = classify(roles->recording, frame);
    return *facts;
}

enum frame_role roles_get(struct roles *roles, struct stack_place place)
{
    enum frame_role role = facts_of(roles, place) & ROLE_BITS;
    if (role < ROLE_RUNTIME && allocator_frames_include(roles->recording, place))
        role = ROLE_RUNTIME;
    return roles->all_frames && role >= ROLE_RUNTIME ? ROLE_LIBRARY : role;
}

/* A test that frames pass if they have one of these roles, and with SOUGHT_NO_WRAPPER are none. */
enum {
    SOUGHT_OWN = 1 << ROLE_OWN,
    SOUGHT_SHOWN = SOUGHT_OWN | 1 << ROLE_LIBRARY,
    SOUGHT_ANY = SOUGHT_SHOWN | 1 << ROLE_DEPENDENCY,
    SOUGHT_NO_WRAPPER = 1
};

static bool is_wrapper(struct roles *roles, struct stack_place place)
{
    uint32_t wrapping = place_frame(roles->recording, place)->wrapping;
    return wrapping == WRAPPING_UNKNOWN ? facts_of(roles, place) & SOUNDS_LIKE_WRAPPER
                                        : wrapping == WRAPPING_YES;
}

/* The first frame from @place outwards that is @sought. At an end if there is none. */
static struct stack_place seek(struct roles *roles, struct stack_place place, unsigned sought)
{
    for (; !stack_is_end(place.stack); place = place_caller(roles->recording, place)) {
        enum frame_role role = roles_get(roles, place);
        if (role == ROLE_STARTUP)
            return (struct stack_place){STACK_COMPLETE, 0};
        if (sought >> role & 1 && !(sought & SOUGHT_NO_WRAPPER && is_wrapper(roles, place)))
            break;
    }
    return place;
}

struct stack_place roles_skip_runtime(struct roles *roles, struct stack_place place)
{
    return seek(roles, place, SOUGHT_ANY);
}

struct stack_place roles_skip_folded(struct roles *roles, struct stack_place place)
{
    return seek(roles, place, SOUGHT_SHOWN);
}

struct stack_place roles_next_shown(struct roles *roles, struct stack_place callee,
                                    struct stack_place place)
{
    struct stack_place shown = roles_skip_folded(roles, place);
    return stack_is_end(shown.stack) && roles_get(roles, callee) == ROLE_DEPENDENCY
               ? roles_skip_runtime(roles, place)
               : shown;
}

struct stack_place roles_past_runtime(struct roles *roles, uint32_t stack)
{
    struct stack_place innermost = {stack, 0}, first = roles_skip_runtime(roles, innermost);
    return stack_is_end(first.stack) ? allocator_frames_skip(roles->recording, innermost) : first;
}

struct stack_place roles_first_shown(struct roles *roles, uint32_t stack)
{
    struct stack_place first = roles_skip_folded(roles, (struct stack_place){stack, 0});
    return stack_is_end(first.stack) ? roles_past_runtime(roles, stack) : first;
}

/* The caller of the outermost allocator that the user has named, or that the program has given to
 * its standard library. All within that is the allocator's, whatever it does. */
static struct stack_place skip_allocators(struct roles *roles, uint32_t stack)
{
    const struct recording *recording = roles->recording;
    struct stack_place start = {stack, 0};
    uint32_t left = recording->chosen_allocators.count ? UINT32_MAX : DEEPEST_ALLOCATOR;
    for (struct stack_place place = start; left-- && !stack_is_end(place.stack);) {
        bool is_allocator = facts_of(roles, place) & (IS_CHOSEN_ALLOCATOR | CALLS_ALLOCATOR);
        place = place_caller(recording, place);
        if (is_allocator)
            start = place;
    }
    return start;
}

struct stack_place roles_site(struct roles *roles, uint32_t stack)
{
    if (roles->all_frames)
        return (struct stack_place){stack, 0};
    static const unsigned wishes[] = {SOUGHT_OWN | SOUGHT_NO_WRAPPER,
                                      SOUGHT_SHOWN | SOUGHT_NO_WRAPPER,
                                      SOUGHT_ANY | SOUGHT_NO_WRAPPER};
    struct stack_place start = skip_allocators(roles, stack);
    /* An installed library is a site of its own, unless the user has said what is theirs. */
    for (size_t i = roles->recording->chosen_as_mine.count ? 0 : 1; i < ARRAY_COUNT(wishes); i++) {
        struct stack_place site = seek(roles, start, wishes[i]);
        if (!stack_is_end(site.stack))
            return site;
    }
    return roles_first_shown(roles, stack);
}
