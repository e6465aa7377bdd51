/* The frames of a recorded stack, and whose code each of them is. */
#pragma once

#include "recording/recording.h"

/** A place in a stack: one frame, inlined or not, and all its callers. */
struct stack_place {
    uint32_t stack;    /* a node, or the end that the walk has reached */
    uint32_t position; /* among the frames of the node's location */
};

static inline const struct location *place_location(const struct recording *recording,
                                                    struct stack_place place)
{
    return &recording->locations.items[recording->stacks.items[place.stack].location];
}

static inline const struct frame *place_frame(const struct recording *recording,
                                              struct stack_place place)
{
    return &recording->frames.items[place_location(recording, place)->first_frame + place.position];
}

static inline const struct function *place_function(const struct recording *recording,
                                                    struct stack_place place)
{
    return &recording->functions.items[place_frame(recording, place)->function];
}

static inline bool place_is_inlined(const struct recording *recording, struct stack_place place)
{
    return place.position + 1 < place_location(recording, place)->frame_count;
}

static inline struct stack_place place_caller(const struct recording *recording,
                                              struct stack_place place)
{
    if (place_is_inlined(recording, place))
        return (struct stack_place){place.stack, place.position + 1};
    return (struct stack_place){recording->stacks.items[place.stack].caller, 0};
}

/** Moves @place over each frame of @start, a stack or an end, innermost first. */
#define STACK_EACH(place, recording, start)                                   \
    for (struct stack_place place = {start, 0}; !stack_is_end((place).stack); \
         (place) = place_caller(recording, place))

/** How finely frames are told apart. */
enum grain {
    GRAIN_STACK, /* by instruction */
    GRAIN_FUNCTION,
    GRAIN_LINE,
    GRAIN_MODULE
};

/** A key for a struct map. */
struct identity {
    uint64_t key;
    uint32_t subkey;
};

static inline bool identity_equal(struct identity a, struct identity b)
{
    return a.key == b.key && a.subkey == b.subkey;
}

/** Equal for two frames that are the same at @grain. Code with no known function or line is the
 *  same only as itself. */
struct identity place_identity(const struct recording *recording, struct stack_place place,
                               enum grain grain);

enum frame_role {
    ROLE_OWN = 1,   /* the program's own code */
    ROLE_LIBRARY,   /* an installed library */
    ROLE_RUNTIME,   /* the C library, the loader, or the standard library of C++ or Rust */
    ROLE_STARTUP,   /* the runtime's call of main; its callers are the runtime's too */
    ROLE_DEPENDENCY /* a crate from a registry, a package of Haskell's, or a system header */
};

/** Remembers roles as they are asked for. Not thread-safe. */
struct roles {
    const struct recording *recording;
    bool all_frames; /* fold nothing */
    uint8_t *by_function;
};

struct roles roles_init(const struct recording *recording, bool all_frames);
void roles_deinit(struct roles *roles);

enum frame_role roles_get(struct roles *roles, struct stack_place place);

/** The first frame from @place outwards that is not the runtime's. At an end if there is none. */
struct stack_place roles_skip_runtime(struct roles *roles, struct stack_place place);

/** The same for one that is no dependency's either. */
struct stack_place roles_skip_folded(struct roles *roles, struct stack_place place);

/** The frame to show after @callee, from @place outwards. Dependencies are shown only where nothing
 *  else is left, and @callee is one too. */
struct stack_place roles_next_shown(struct roles *roles, struct stack_place callee,
                                    struct stack_place place);

/** The first frame that is not the runtime's, or else the innermost. It is for what must not change
 *  with the guess of whose code is whose, such as whether two errors are the same. */
struct stack_place roles_past_runtime(struct roles *roles, uint32_t stack);

/** The frame at which reports begin a stack that is no allocation's. */
struct stack_place roles_first_shown(struct roles *roles, uint32_t stack);

/** The frame that answers for the blocks that @stack allocated, in every report: the first that is
 *  neither folded nor a wrapper of the allocator. It is never at an end. */
struct stack_place roles_site(struct roles *roles, uint32_t stack);

/** NULL for NO_INDEX. */
static inline const char *module_path(const struct recording *recording, uint32_t module)
{
    return module == NO_INDEX ? NULL
                              : recording_text(recording, recording->modules.items[module].path);
}

/** The name of the frame's function, and the path of its module. Either may be NULL. */
static inline const char *place_name(const struct recording *recording, struct stack_place place)
{
    return recording_text(recording, place_function(recording, place)->name);
}

static inline const char *place_generic_name(const struct recording *recording,
                                             struct stack_place place)
{
    return recording_text(recording, function_generic_name(place_function(recording, place)));
}

static inline const char *place_module(const struct recording *recording, struct stack_place place)
{
    return module_path(recording, place_location(recording, place)->module);
}
