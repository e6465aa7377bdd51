#include "analysis/sites/provenance.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/sites/function_name.h"
#include "base/glob.h"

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

static bool is_runtime_module(const char *module)
{
    const char *const *runtimes =
        WORDS("libc.so", "ld-linux", "ld-musl", "libm.so", "libdl.so", "libpthread.so",
              "libgcc_s.so", "libstdc++.so", "libc++.so", "libc++abi.so", "libstd-", "libHSrts");
    return module && starts_with_any(path_base(module), runtimes);
}

/* Cargo keeps what it downloads under its home, and Debian's crates have a registry of their own.
 */
static bool is_dependency_source(const char *file)
{
    return contains_any(file,
                        WORDS("/usr/include/", "/usr/local/include/", "cargo/registry/",
                              "/registry/src/", "cargo/git/checkouts/", "/cargo_registry/")) ||
           (file && ends_with(file, ".rs") && strstr(file, "/vendor/"));
}

/* The length of the package with which one of GHC's symbols begins, still encoded; or 0. The
 * program's own modules have none. */
static size_t haskell_unit_length(const char *name, const char *symbol)
{
    if (!name || !symbol || !strchr(name, '.') || !islower((unsigned char)*symbol) ||
        !ends_with(symbol, "_info"))
        return 0;
    size_t length = strcspn(symbol, "_");
    return isupper((unsigned char)symbol[length + 1]) ? length : 0;
}

/* Cabal marks the packages of the project itself as built "in place". */
static bool is_haskell_dependency(const char *name, const char *symbol, const char *module)
{
    if (module && starts_with(path_base(module), "libHS"))
        return !strstr(path_base(module), "-inplace");
    return haskell_unit_length(name, symbol) && !strstr(symbol, "zminplace");
}

/* All that tells where a frame's code comes from. Any of it may be NULL. */
struct code_names {
    const char *name, *symbol, *file, *module;
};

static struct code_names names_of(const struct recording *recording, const struct frame *frame)
{
    const struct function *function = &recording->functions.items[frame->function];
    return (struct code_names){recording_text(recording, function_generic_name(function)),
                               recording_text(recording, function->symbol),
                               recording_text(recording, function->file ?: frame->file),
                               module_path(recording, function->module)};
}

enum frame_role provenance_guess(const struct recording *recording, const struct frame *frame)
{
    struct code_names code = names_of(recording, frame);
    if (starts_with_any(code.name, WORDS("__libc_start_", "std::rt::lang_start")))
        return ROLE_STARTUP;
    if (is_runtime_module(code.module) || is_standard_library(code.name, code.symbol, code.file))
        return ROLE_RUNTIME;
    if (is_dependency_source(code.file) ||
        is_haskell_dependency(code.name, code.symbol, code.module))
        return ROLE_DEPENDENCY;
    bool is_installed =
        starts_with_any(code.module, WORDS("/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/")) &&
        strcmp(code.module, recording_text(recording, recording->process.executable) ?: "") != 0;
    return !code.module || is_installed ? ROLE_LIBRARY : ROLE_OWN;
}

static bool part_matches(const char *pattern, const char *text, size_t length)
{
    AUTO(free) char *part = memory_format("%.*s", (int)length, text);
    return length && glob_matches(pattern, part);
}

/* With or without its version, as `serde-1.0.152` and `libglib-2.0.so.0` have one. */
static bool versioned_matches(const char *pattern, const char *text, size_t length)
{
    for (size_t end = 1; end < length; end++)
        if (((text[end] == '-' && isdigit((unsigned char)text[end + 1])) ||
             starts_with(text + end, ".so")) &&
            part_matches(pattern, text, end))
            return true;
    return part_matches(pattern, text, length);
}

/* All of the path, or any run of its components. */
static bool path_matches(const char *pattern, const char *path)
{
    for (const char *start = path; start && *start; start += strcspn(start, "/")) {
        if (starts_with(start, "/") && (start > path || *pattern != '/'))
            start++;
        for (const char *end = start; *end;) {
            end += 1 + strcspn(end + 1, "/");
            if (versioned_matches(pattern, start, end - start))
                return true;
        }
        start += *start == '/';
    }
    return false;
}

static bool package_matches(const char *pattern, struct code_names code)
{
    SCOPED(buffer_deinit) struct buffer unit = {0};
    for (size_t i = 0, length = haskell_unit_length(code.name, code.symbol); i < length; i++) {
        static const char codes[] = "miuz", meanings[] = "-._z";
        const char *escape = code.symbol[i] == 'z' ? strchr(codes, code.symbol[i + 1]) : NULL;
        buffer_push(&unit, escape ? meanings[escape - codes] : code.symbol[i]);
        i += escape != NULL;
    }
    if (unit.count && versioned_matches(pattern, buffer_text(&unit), unit.count))
        return true;
    const char *library = code.module ? after_prefix(path_base(code.module), "libHS") : NULL;
    return library && versioned_matches(pattern, library, strlen(library));
}

/* A crate, a namespace or a Haskell module: any start of the name that ends before a separator. */
static bool scope_matches(const char *pattern, const char *name)
{
    name += strspn(name, "<&");
    for (size_t end = 0; name[end] && !strchr("<( ", name[end]); end++)
        if ((starts_with(name + end, "::") || name[end] == '.') && part_matches(pattern, name, end))
            return true;
    return false;
}

bool provenance_matches(const struct recording *recording, const struct frame *frame,
                        const char *pattern)
{
    struct code_names code = names_of(recording, frame);
    if (package_matches(pattern, code) || (code.name && scope_matches(pattern, code.name)))
        return true;
    /* What a module has taken in from elsewhere does not become the user's with it. */
    if (is_standard_library(code.name, code.symbol, code.file))
        return false;
    if (path_matches(pattern, code.file))
        return true;
    if (!code.module || is_dependency_source(code.file) ||
        is_haskell_dependency(code.name, code.symbol, NULL))
        return false;
    const char *base = path_base(code.module);
    return strchr(pattern, '/') ? path_matches(pattern, code.module)
                                : versioned_matches(pattern, base, strlen(base));
}

bool provenance_is_named(const struct recording *recording, const struct function *function,
                         const char *name)
{
    uint64_t offset;
    if (name_is_offset_in(name, module_path(recording, function->module), &offset))
        return function->start && offset == function->start;
    return function->name &&
           (name_is_chosen(recording_text(recording, function->name), name) ||
            name_is_chosen(recording_text(recording, function_generic_name(function)), name) ||
            strcmp(recording_text(recording, function->symbol) ?: "", name) == 0);
}

bool provenance_sounds_like_wrapper(const char *name)
{
    static const char *const words[] = {"malloc", "calloc",  "realloc",
                                        "strdup", "strndup", "asprintf"};
    for (size_t i = 0; name && i < ARRAY_COUNT(words); i++) {
        const char *found = strcasestr(name, words[i]);
        /* Not `ItemAllocator`, nor `preallocate`. */
        if (found && !(found[1] == 'A' && found > name) &&
            !starts_with(found + strlen(words[i]), "at"))
            return true;
    }
    return false;
}

bool provenance_calls_allocator(const char *name)
{
    if (starts_with_any(name, WORDS("std::allocator_traits<", "std::__1::allocator_traits<")))
        return strstr(name, ">::allocate");
    name = name ? after_prefix(name, "__rustc::") ?: name : NULL;
    return starts_with_any(name, WORDS("__rust_alloc", "__rust_realloc", "__rg_"));
}

/* Reports show code without a name by the offset of any of its calls. */
static const char *name_by_entry(struct recording *recording, const char *name)
{
    VECTOR_EACH (location, &recording->locations) {
        uint64_t offset;
        const char *module = module_path(recording, location->module);
        if (!name_is_offset_in(name, module, &offset) || offset != location->offset)
            continue;
        const struct frame *outer =
            &recording->frames.items[location->first_frame + location->frame_count - 1];
        return recording_format(recording, "%s+0x%" PRIx64, path_base(module),
                                recording->functions.items[outer->function].start);
    }
    return name;
}

void provenance_choose(struct recording *recording, const struct text_vector *allocators,
                       const struct text_vector *mine)
{
    VECTOR_EACH (given, allocators) {
        const char *name = name_by_entry(recording, *given);
        u32_vector_push(&recording->chosen_allocators, strings_intern(&recording->strings, name));
        if (!VECTOR_ANY(function, &recording->functions,
                        provenance_is_named(recording, function, name)))
            recording_warn(recording, "--alloc-fn %s names no function of this recording.", *given);
    }
    VECTOR_EACH (pattern, mine) {
        size_t length = strlen(*pattern);
        length -= length > 1 && ends_with(*pattern, "/");
        uint32_t string = strings_intern_bytes(&recording->strings, *pattern, length);
        SCOPED(map_deinit) struct map tried = {0};
        if (VECTOR_ANY(frame, &recording->frames,
                       map_add(&tried, frame->function, 0) &&
                           provenance_matches(recording, frame, recording_text(recording, string))))
            u32_vector_push(&recording->chosen_as_mine, string);
        else
            recording_warn(recording, "--mine %s matches no code of this recording.", *pattern);
    }
}
