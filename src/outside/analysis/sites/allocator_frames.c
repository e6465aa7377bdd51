#include "analysis/sites/allocator_frames.h"

#include <string.h>

#include "base/text.h"

enum {
    /* One global allocator may wrap another, and each has its helpers. */
    MOST_ALLOCATOR_FRAMES = 6
};

/* A shim of the compiler's leads to every global allocator, though it may have left no frame. */
static bool is_global_allocator(const char *name)
{
    if (name[0] == '<')
        return strstr(name, "::GlobalAlloc>::");
    const char *shim = after_prefix(name, "__rustc::") ?: name;
    if (shim[0] == '_')
        return starts_with_any(shim, WORDS("__rust_alloc", "__rust_realloc", "__rust_dealloc")) &&
               !strstr(shim, "error");
    return starts_with(name, "core::alloc::global::GlobalAlloc::");
}

static bool allocates_for_caller(const char *name)
{
    name += strspn(name, "_");
    for (const char *const *known = WORDS("strdup", "strndup", "wcsdup", "getdelim", "getline",
                                          "asprintf", "vasprintf", "vasprintf_internal");
         *known; known++)
        if (name[0] == **known && strcmp(name, *known) == 0)
            return true;
    return false;
}

bool allocator_frames_include(const struct recording *recording, struct stack_place place)
{
    const struct function *function = place_function(recording, place);
    if (function->name && !function->file && !place_frame(recording, place)->file &&
        allocates_for_caller(recording_text(recording, function->name)))
        return true;
    for (unsigned i = 0; i < MOST_ALLOCATOR_FRAMES && !stack_is_end(place.stack); i++) {
        const char *name = recording_text(recording, place_function(recording, place)->name);
        if (name && is_global_allocator(name))
            return true;
        place = place_caller(recording, place);
    }
    return false;
}

struct stack_place allocator_frames_skip(const struct recording *recording,
                                         struct stack_place place)
{
    struct stack_place first = place;
    while (!stack_is_end(place.stack) && allocator_frames_include(recording, place))
        place = place_caller(recording, place);
    return stack_is_end(place.stack) ? first : place;
}
