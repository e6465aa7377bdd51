#include "analysis/sites/frames.h"

#include <string.h>

#include "analysis/sites/allocator_frames.h"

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

static bool contains_any(const char *text, const char *const *words)
{
    for (; text && *words; words++)
        if (strstr(text, *words))
            return true;
    return false;
}

static bool is_rust_symbol(const char *symbol)
{
    if (starts_with_any(symbol, WORDS("_R")))
        return true;
    for (const char *hash = symbol; hash && (hash = strstr(hash, "17h")); hash++)
        if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
            return true;
    return false;
}

/* In `<Type as Trait>::method`, either a type or a trait from elsewhere makes it foreign. */
static bool is_rust_standard_name(const char *name)
{
    const char *const *crates = WORDS("alloc::", "core::", "std::", "hashbrown::");
    const char *type = name + strspn(name, "<&[*");
    const char *trait = name[0] == '<' ? strstr(name, " as ") : NULL;
    bool type_has_crate =
        type[strcspn(type, ":<>")] == ':' && (!trait || type + strcspn(type, ":") < trait);
    if (type_has_crate ? !starts_with_any(type, crates) : name[0] != '<')
        return false;
    return !trait || starts_with_any(trait + strlen(" as "), crates);
}

/* Intrinsics, and the inline functions of glibc, such as the wrappers of _FORTIFY_SOURCE. */
static bool is_toolchain_header(const char *file)
{
    const char *compiler = strstr(file, "/lib/gcc/") ?: strstr(file, "/lib64/gcc/")
                           ?: strstr(file, "/lib/clang/") ?: strstr(file, "/lib64/clang/");
    if (compiler)
        return strstr(compiler, "/include/");
    const char *header = strstr(file, "/usr/include/");
    return header &&
           (contains_any(header, WORDS("/bits/", "/c++/")) ||
            starts_with_any(header + strlen("/usr/include/"),
                            WORDS("stdlib.h", "stdio.h", "string.h", "ctype.h", "wchar.h")));
}

/* In a static program, only their names show that these are the C library's. */
static bool is_way_to_abort(const char *name)
{
    return starts_with_any(name, WORDS("__pthread_kill", "__libc_message", "__libc_fatal",
                                       "__assert_fail", "__fortify_fail", "__stack_chk_fail",
                                       "__chk_fail", "malloc_printerr", "__restore_rt")) ||
           (name && (strcmp(name, "abort") == 0 || strcmp(name, "raise") == 0));
}

static bool is_standard_library(const char *name, const char *symbol, const char *file)
{
    if (starts_with_any(name, WORDS("operator new", "__rust_", "__rustc::", "__rdl_", "__rg_")))
        return true;
    /* The file decides where there is one: a user's std::hash<Key> has a name in std. */
    if (file)
        return is_toolchain_header(file) ||
               contains_any(file, WORDS("/include/c++/", "/rustlib/src/rust/library/")) ||
               starts_with_any(file, WORDS("/rustc/", "/rust/deps/", "/usr/src/rustc-"));
    if (name && is_rust_symbol(symbol))
        return is_rust_standard_name(name);
    return is_way_to_abort(name) ||
           starts_with_any(symbol, WORDS("_ZSt", "_ZNSt", "_ZNKSt", "_ZNSa", "_ZNSs",
                                         "_ZN9__gnu_cxx", "__cxa_"));
}

static enum frame_role classify(const struct recording *recording, const struct function *function,
                                const struct frame *frame)
{
    const char *name = recording_text(recording, function->name);
    const char *file = recording_text(recording, function->file ?: frame->file);
    const char *module = module_path(recording, function->module);
    if (starts_with_any(name, WORDS("__libc_start_", "std::rt::lang_start")))
        return ROLE_STARTUP;
    const char *const *runtimes =
        WORDS("libc.so", "ld-linux", "ld-musl", "libm.so", "libdl.so", "libpthread.so",
              "libgcc_s.so", "libstdc++.so", "libc++.so", "libc++abi.so", "libstd-", "libHSrts");
    if ((module && starts_with_any(path_base(module), runtimes)) ||
        is_standard_library(name, recording_text(recording, function->symbol), file))
        return ROLE_RUNTIME;
    bool is_installed =
        starts_with_any(module, WORDS("/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/")) &&
        recording->modules.items[function->module].path != recording->process.executable;
    if (!module || is_installed || contains_any(file, WORDS("/usr/include/", "/.cargo/registry/")))
        return ROLE_LIBRARY;
    return ROLE_OWN;
}

struct roles roles_init(const struct recording *recording, bool all_frames)
{
    return (struct roles){recording, all_frames, NEW_ARRAY(uint8_t, recording->functions.count)};
}

void roles_deinit(struct roles *roles)
{
    free(roles->by_function);
}

enum frame_role roles_get(struct roles *roles, struct stack_place place)
{
    const struct recording *recording = roles->recording;
    const struct frame *frame = place_frame(recording, place);
    uint8_t *role = &roles->by_function[frame->function];
    if (unlikely(!*role))
        *role = classify(recording, &recording->functions.items[frame->function], frame);
    if (*role < ROLE_RUNTIME && allocator_frames_include(recording, place))
        return roles->all_frames ? ROLE_LIBRARY : ROLE_RUNTIME;
    return roles->all_frames && *role >= ROLE_RUNTIME ? ROLE_LIBRARY : *role;
}

struct stack_place roles_skip_runtime(struct roles *roles, struct stack_place place)
{
    for (; !stack_is_end(place.stack); place = place_caller(roles->recording, place)) {
        enum frame_role role = roles_get(roles, place);
        if (role == ROLE_STARTUP)
            return (struct stack_place){STACK_COMPLETE, 0};
        if (role != ROLE_RUNTIME)
            break;
    }
    return place;
}

struct stack_place roles_owner(struct roles *roles, uint32_t stack)
{
    struct stack_place innermost = {stack, 0};
    struct stack_place owner = roles_skip_runtime(roles, innermost);
    return stack_is_end(owner.stack) ? allocator_frames_skip(roles->recording, innermost) : owner;
}
