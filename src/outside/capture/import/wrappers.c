#include "capture/import/wrappers.h"

#include <string.h>

#include "analysis/sites/frames.h"
#include "types/origins/passing.h"

enum {
    MOST_WRAPPERS = 16,
    MOST_JUMPS = 4, /* of functions that end in the next, and so have no frame */
    /* An allocator behind a pointer may take a context and an old size first, as Lua's does. */
    INDIRECT_ARGUMENTS = 4
};

/* How a function is told the size. */
struct size_arguments {
    uint8_t which; /* 0 if it is not */
    bool is_product;
};

/* What a function does around one call, given how its callee is told the size. */
struct studied_call {
    struct size_arguments size; /* its own, if the code is that of a wrapper */
    bool is_settled;            /* no more evidence is needed that it has a result */
};

DEFINE_VECTOR(studied_call_vector, struct studied_call)
DEFINE_VECTOR(passing_reader_vector, struct passing_reader)

struct wrapper_finder {
    struct recording *recording;
    struct namer *namer;
    struct passing_reader_vector readers; /* by module */
    struct studied_call_vector calls;
    struct map calls_by_location, fates_by_location;
};

struct wrapper_finder *wrapper_finder_create(struct recording *recording, struct namer *namer)
{
    struct wrapper_finder *finder = NEW(struct wrapper_finder);
    *finder = (struct wrapper_finder){.recording = recording, .namer = namer};
    return finder;
}

void wrapper_finder_destroy(struct wrapper_finder *finder)
{
    VECTOR_EACH (reader, &finder->readers)
        passing_reader_deinit(reader);
    passing_reader_vector_deinit(&finder->readers);
    studied_call_vector_deinit(&finder->calls);
    map_deinit(&finder->calls_by_location);
    map_deinit(&finder->fates_by_location);
    free(finder);
}

/* NULL for code that has no file. Valid until the recording gains a module. */
static struct passing_reader *reader_of(struct wrapper_finder *finder, uint32_t module)
{
    struct known_module *known = namer_module(finder->namer, module);
    if (!known || !known->symbolizer)
        return NULL;
    while (finder->readers.count < finder->recording->modules.count)
        passing_reader_vector_push(&finder->readers, (struct passing_reader){0});
    struct passing_reader *reader = &finder->readers.items[module];
    reader->file = known_module_describe(known);
    reader->symbolizer = known->symbolizer;
    return reader;
}

static struct size_arguments size_of_allocator(uint32_t allocator)
{
    switch (allocator) {
    case ALLOCATOR_MALLOC:
    case ALLOCATOR_VALLOC:
    case ALLOCATOR_PVALLOC:
    case ALLOCATOR_NEW:
    case ALLOCATOR_NEW_ARRAY:
        return (struct size_arguments){0x1, false};
    case ALLOCATOR_CALLOC:
        return (struct size_arguments){0x3, true};
    case ALLOCATOR_REALLOC:
    case ALLOCATOR_ALIGNED_ALLOC:
    case ALLOCATOR_MEMALIGN:
        return (struct size_arguments){0x2, false};
    case ALLOCATOR_REALLOCARRAY:
        return (struct size_arguments){0x6, true};
    case ALLOCATOR_POSIX_MEMALIGN:
        return (struct size_arguments){0x4, false};
    default:
        return (struct size_arguments){0};
    }
}

static bool is_given_size(struct passed_value size)
{
    return size.arguments && !(size.marks & (PASSED_SCALED | PASSED_MIXED));
}

static struct size_arguments source_of(struct passed_value size)
{
    return (struct size_arguments){is_given_size(size) ? size.arguments : 0,
                                   size.marks & PASSED_PRODUCT};
}

/* The size among the arguments of @call, which reaches a function that takes it as @callee says.
 * Behind a pointer there may be code that moves it there from another argument. */
static struct passed_value size_passed(const struct passing *function,
                                       const struct passed_call *call, struct size_arguments callee)
{
    struct passed_value size = passing_combine(call, callee.which, callee.is_product);
    if (!call->is_indirect || (size.arguments & ~function->pointers))
        return size;
    struct passed_value other = {0};
    for (unsigned i = 0; i < INDIRECT_ARGUMENTS; i++) {
        struct passed_value argument = call->arguments[i];
        if (!(argument.marks & PASSED_MOVED) || argument.arguments & function->pointers)
            continue;
        if (argument.arguments)
            other = argument;
        else if (argument.marks & PASSED_NUMBER)
            return argument;
    }
    size.arguments = 0;
    return other.arguments ? other : size;
}

/* One of the recording's calls, and what it has led to. */
struct seen_call {
    const struct location *location;
    const struct function *callee; /* NULL for the allocator */
    struct size_arguments size;    /* of that */
    bool stores_result;
};

/* How the code at @entry is told the size, if it jumps on until it reaches the callee. */
static struct size_arguments size_before_jumps(struct wrapper_finder *finder,
                                               const struct seen_call *seen, uint32_t module,
                                               uint64_t entry, unsigned jumps_left)
{
    const struct function *callee = seen->callee;
    if (!entry || !jumps_left || (callee && callee->module == module && callee->start == entry))
        return seen->size;
    struct passing_reader *reader = reader_of(finder, module);
    const char *import = symbolizer_import(reader->symbolizer, entry);
    if (import) {
        reader = callee ? reader_of(finder, callee->module) : NULL;
        return reader ? size_before_jumps(finder, seen, callee->module,
                                          symbolizer_export(reader->symbolizer, import),
                                          jumps_left - 1)
                      : seen->size;
    }
    struct passing function = passing_of_function(reader, entry);
    if (!function.is_known || !function.tail.is_reached)
        return seen->size;
    struct size_arguments next =
        size_before_jumps(finder, seen, module, function.tail.target, jumps_left - 1);
    return source_of(size_passed(&function, &function.tail, next));
}

/* Sets *@size for a wrapper. */
static enum wrapping judge_code(struct wrapper_finder *finder, const struct seen_call *seen,
                                struct size_arguments *size)
{
    const struct location *location = seen->location;
    struct passing function = passing_around_call(reader_of(finder, location->module),
                                                  location->offset + 1, seen->stores_result);
    if (!function.is_known || !function.call.is_reached)
        return WRAPPING_UNKNOWN;
    if (!(function.result.marks & PASSED_BLOCK))
        return function.hands_on ? WRAPPING_UNKNOWN : WRAPPING_NO;
    struct size_arguments callee =
        size_before_jumps(finder, seen, location->module, function.call.target, MOST_JUMPS);
    struct passed_value passed = size_passed(&function, &function.call, callee);
    if (!is_given_size(passed))
        return passed.marks & PASSED_OPAQUE && !(passed.marks & PASSED_SCALED) ? WRAPPING_UNKNOWN
                                                                               : WRAPPING_NO;
    /* A wrapper's own header lies before what it returns. A struct with a flexible array is added
     * to the size too, but is returned itself. */
    bool has_header = function.result.offset || function.result.marks & PASSED_STEPPED;
    if (passed.marks & PASSED_ENLARGED && function.fills_block && !has_header)
        return WRAPPING_NO;
    *size = source_of(passed);
    return WRAPPING_YES;
}

static struct frame *frames_of(struct wrapper_finder *finder, const struct location *location)
{
    return &finder->recording->frames.items[location->first_frame];
}

/* What one stack shows to be a wrapper stays one. */
static void set_wrapping(struct frame *frame, enum wrapping wrapping)
{
    if (frame->wrapping != WRAPPING_YES)
        frame->wrapping = wrapping;
}

static void mark_as_wrappers(struct wrapper_finder *finder, const struct location *location)
{
    for (uint32_t i = 0; i < location->frame_count; i++)
        frames_of(finder, location)[i].wrapping = WRAPPING_YES;
}

/* An inlined function has no code of its own, and a clone for one size no longer takes it. So
 * their declarations speak for them. */
static void judge_declarations(struct wrapper_finder *finder, const struct location *location,
                               enum wrapping of_code)
{
    const struct recording *recording = finder->recording;
    struct frame *frames = frames_of(finder, location), *outer = &frames[location->frame_count - 1];
    const char *symbol =
        recording_text(recording, recording->functions.items[outer->function].symbol);
    uint32_t count = location->frame_count;
    if (!symbol || !strstr(symbol, ".constprop")) {
        set_wrapping(outer, of_code);
        count--;
    }
    struct symbolizer *symbolizer = reader_of(finder, location->module)->symbolizer;
    for (uint32_t i = 0; i < count; i++) {
        enum function_signature signature = symbolizer_signature(symbolizer, location->offset, i);
        set_wrapping(&frames[i], signature == SIGNATURE_ALLOCATOR ? WRAPPING_YES
                                 : signature == SIGNATURE_TYPED   ? WRAPPING_NO
                                                                  : WRAPPING_UNKNOWN);
        if (signature == SIGNATURE_TYPED)
            break;
    }
}

static struct studied_call study_call(struct wrapper_finder *finder, const struct seen_call *seen)
{
    const struct location *location = seen->location;
    struct studied_call call = {0};
    struct passing_reader *reader = reader_of(finder, location->module);
    if (!reader)
        return call;
    enum wrapping wrapping = judge_code(finder, seen, &call.size);
    /* A function that returns nothing may just happen to leave the block in the register. */
    call.is_settled = wrapping == WRAPPING_YES &&
                      symbolizer_signature(reader->symbolizer, location->offset,
                                           location->frame_count - 1) != SIGNATURE_UNKNOWN;
    if (call.is_settled)
        mark_as_wrappers(finder, location);
    else
        judge_declarations(finder, location,
                           wrapping == WRAPPING_YES ? WRAPPING_UNKNOWN : wrapping);
    return call;
}

/* Whether the callers from @stack outwards show that they were given a result. */
static bool is_result_used(struct wrapper_finder *finder, uint32_t stack)
{
    const struct recording *recording = finder->recording;
    for (unsigned i = 0; i < MOST_WRAPPERS && !stack_is_end(stack); i++) {
        struct stack_node node = recording->stacks.items[stack];
        uint32_t fate = map_find(&finder->fates_by_location, node.location, 0);
        if (fate == NO_INDEX) {
            const struct location *location = &recording->locations.items[node.location];
            const struct passing_reader *reader = reader_of(finder, location->module);
            fate = reader ? passing_result_fate(reader, location->offset + 1) : RESULT_DROPPED;
            map_intern(&finder->fates_by_location, node.location, 0, fate);
        }
        if (fate != RESULT_LEFT)
            return fate == RESULT_USED;
        stack = node.caller;
    }
    return false;
}

void wrapper_finder_study(struct wrapper_finder *finder, const struct site *site)
{
    const struct recording *recording = finder->recording;
    struct seen_call seen = {.size = size_of_allocator(site->allocator),
                             .stores_result = site->allocator == ALLOCATOR_POSIX_MEMALIGN};
    uint32_t stack = site->stack;
    for (unsigned i = 0; i < MOST_WRAPPERS && seen.size.which && !stack_is_end(stack); i++) {
        struct stack_node node = recording->stacks.items[stack];
        seen.location = &recording->locations.items[node.location];
        uint32_t index = map_intern(&finder->calls_by_location, node.location, seen.size.which,
                                    finder->calls.count);
        if (index == finder->calls.count)
            studied_call_vector_push(&finder->calls, study_call(finder, &seen));
        struct studied_call *call = &finder->calls.items[index];
        if (call->size.which && !call->is_settled && is_result_used(finder, node.caller)) {
            call->is_settled = true;
            mark_as_wrappers(finder, seen.location);
        }
        struct stack_place outer = {stack, seen.location->frame_count - 1};
        seen = (struct seen_call){.callee = place_function(recording, outer), .size = call->size};
        stack = node.caller;
    }
}
