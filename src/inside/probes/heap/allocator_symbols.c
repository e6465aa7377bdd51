#include "probes/heap/allocator_symbols.h"

#include <elf.h>
#include <string.h>

#include "base/invariant.h"
#include "base/text.h"

enum {
    FOUND_MAX = 1024,
    DISTINCT_MAX = 256,
};

static struct allocator_survey {
    struct found_function {
        uint64_t address;
        struct allocator_function function;
    } found[FOUND_MAX];
    unsigned count;
    bool has_malloc[MAKER_COUNT], has_free[MAKER_COUNT];
    bool has_new_handler, is_libc;
    /* Of a Rust program: the default allocator's functions, and what jumps to the first. */
    uint64_t rust_dealloc, rust_realloc;
    bool has_rust_shim;
} survey;

bool allocator_families_are_apart = true, allocator_forms_are_apart = true;
struct range allocator_starter;
static bool has_own_operators;

/* Newer compilers put these names at the ends of mangled ones. */
static void consider_rust(const struct module_symbol *symbol)
{
    if (!starts_with(symbol->name, "_RNvC") && !starts_with(symbol->name, "__r"))
        return;
    survey.has_rust_shim |= ends_with(symbol->name, "__rust_dealloc");
    if (ends_with(symbol->name, "__rdl_dealloc"))
        survey.rust_dealloc = symbol->address;
    if (ends_with(symbol->name, "__rdl_realloc"))
        survey.rust_realloc = symbol->address;
}

/* It is hardly more than a jump to free, so a linker may have folded it with another function. */
static void doubt_rust_dealloc(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    if (symbol->type == STT_FUNC && symbol->address == survey.rust_dealloc &&
        !ends_with(symbol->name, "__rdl_dealloc"))
        survey.rust_dealloc = 0;
}

/* Link-time optimisation may change the arguments of these functions and keep their names. But it
 * would have inlined the two that only jump. */
static void hook_rust(struct engine_module *module,
                      void (*hook)(uint64_t, const struct allocator_function *))
{
    static const struct allocator_function dealloc = {ACTION_FREE,
                                                      .allocator = ALLOCATOR_MALLOC,
                                                      .pointer = 1,
                                                      .stated_size = 2,
                                                      .stated_alignment = 3,
                                                      .statement = STATES_LAYOUT},
                                           realloc = {ACTION_ALLOCATE,
                                                      .allocator = ALLOCATOR_REALLOC,
                                                      .pointer = 1,
                                                      .size = 4,
                                                      .stated_size = 2,
                                                      .stated_alignment = 3,
                                                      .statement = STATES_LAYOUT};
    if (!survey.has_rust_shim || !survey.rust_dealloc)
        return;
    module_each_symbol(module, doubt_rust_dealloc);
    if (survey.rust_dealloc)
        hook(survey.rust_dealloc, &dealloc);
    if (survey.rust_realloc)
        hook(survey.rust_realloc, &realloc);
}

static void consider(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    struct allocator_function function;
    if (symbol->type != STT_FUNC)
        return;
    consider_rust(symbol);
    survey.has_new_handler |= strcmp(symbol->name, "_ZSt15get_new_handlerv") == 0;
    survey.is_libc |= strcmp(symbol->name, "__libc_start_main") == 0;
    if (strcmp(symbol->name, "_ZN15MallocExtension8instanceEv") == 0)
        allocator_starter = range_at(symbol->address, symbol->size_bytes);
    if (!allocator_function_find(symbol->name, &function) || function.maker == MAKER_ALIAS ||
        survey.count == FOUND_MAX)
        return;
    survey.found[survey.count++] = (struct found_function){symbol->address, function};
    if (function.traits & TRAIT_BASIC)
        (function.action == ACTION_FREE ? survey.has_free : survey.has_malloc)[function.maker] =
            true;
}

static bool has_allocator_of(enum allocator_maker maker)
{
    return survey.has_malloc[maker] && survey.has_free[maker];
}

static bool serves_two_families(const struct found_function *found)
{
    for (const struct found_function *other = survey.found; other < survey.found + survey.count;
         other++)
        if (other->address == found->address && allocator_family(other->function.allocator) !=
                                                    allocator_family(found->function.allocator))
            return true;
    return false;
}

/* Where two forms of a release are one function, its callers may pass only what both take. */
static struct allocator_function common_form(const struct found_function *found)
{
    struct allocator_function form = found->function;
    for (const struct found_function *other = survey.found; other < survey.found + survey.count;
         other++) {
        if (other->address != found->address)
            continue;
        if (other->function.stated_size != found->function.stated_size)
            form.stated_size = form.statement = 0;
        if (other->function.stated_alignment != found->function.stated_alignment)
            allocator_forms_are_apart = false;
    }
    return form;
}

/* A copy that lasts as long as its hook. */
static const struct allocator_function *keep(struct allocator_function function)
{
    static struct allocator_function kept[DISTINCT_MAX];
    static size_t count;
    if (has_allocator_of(MAKER_MIMALLOC))
        function.traits &= ~TRAIT_FREES_AT_ZERO;
    function.traits &= ~TRAIT_BASIC;
    function.maker = MAKER_ANY;
    size_t i = 0;
    while (i < count && memcmp(&kept[i], &function, sizeof function) != 0)
        i++;
    INVARIANT(i < DISTINCT_MAX); /* the table has fewer kinds of row */
    kept[i] = function;
    count = max_u64(count, i + 1);
    return &kept[i];
}

/* A program's own operator new may do anything, so it is left to run, and to call malloc. So are
 * the runtime's operators then, which call the program's. */
bool allocator_symbols_hook(struct engine_module *module,
                            void (*hook)(uint64_t, const struct allocator_function *))
{
    survey.count = 0;
    memset(survey.has_malloc, 0, sizeof survey - offsetof(struct allocator_survey, has_malloc));
    module_each_symbol(module, consider);
    /* A static program that never frees has no free, if it uses musl. */
    survey.has_free[MAKER_ANY] |= survey.is_libc;
    bool has_allocator = false, is_foreign = false;
    for (enum allocator_maker maker = MAKER_ANY; maker < MAKER_CXX; maker++)
        has_allocator |= has_allocator_of(maker);
    for (const struct found_function *found = survey.found; found < survey.found + survey.count;
         found++) {
        const struct allocator_function *function = &found->function;
        bool is_operator = function->maker == MAKER_CXX;
        has_own_operators |= is_operator && !has_allocator && !survey.has_new_handler;
        if (is_operator ? has_own_operators : !has_allocator_of(function->maker))
            continue;
        is_foreign |=
            !is_operator && (!survey.is_libc || function->maker != MAKER_ANY || function->flags);
        if (function->maker == MAKER_MIMALLOC || serves_two_families(found))
            allocator_families_are_apart = false;
        hook(found->address, keep(common_form(found)));
    }
    hook_rust(module, hook);
    module->probe_words[LIBC_MODULE_WORD] = survey.is_libc;
    module->probe_words[FOREIGN_MODULE_WORD] = is_foreign;
    return has_allocator;
}
