#include "probes/heap/allocator_symbols.h"

#include <elf.h>
#include <string.h>

#include "engine/cache/hooks.h"
#include "engine/engine.h"

#define FREES(name)                            \
    {                                          \
        name, .pointer = 1, .releaser = "free" \
    }
#define RESIZES(name, ...)                                                                   \
    {                                                                                        \
        name, ALLOCATOR_REALLOC, .pointer = 1, .size = 2, .releaser = "realloc", __VA_ARGS__ \
    }

/* A module has an allocator if it defines the first two with one prefix. */
static const struct allocator_function functions[] = {
    {"malloc", ALLOCATOR_MALLOC, .size = 1},
    FREES("free"),
    {"calloc", ALLOCATOR_CALLOC, .count = 1, .size = 2, .zeroes = true},
    RESIZES("realloc", .frees_at_zero = true),
    {"reallocarray", ALLOCATOR_REALLOCARRAY, .pointer = 1, .count = 2, .size = 3,
     .frees_at_zero = true, .releaser = "realloc"},
    {"posix_memalign", ALLOCATOR_POSIX_MEMALIGN, .result = 1, .alignment = 2, .size = 3},
    {"memalign", ALLOCATOR_MEMALIGN, .alignment = 1, .size = 2},
    {"aligned_alloc", ALLOCATOR_ALIGNED_ALLOC, .alignment = 1, .size = 2},
    {"valloc", ALLOCATOR_VALLOC, .size = 1, .is_paged = true},
    {"pvalloc", ALLOCATOR_PVALLOC, .size = 1, .is_paged = true},
    {"malloc_usable_size", .pointer = 1},
    FREES("free_sized"),
    FREES("free_aligned_sized"),
    /* jemalloc */
    {"mallocx", ALLOCATOR_MALLOC, .size = 1, .flags = 2},
    RESIZES("rallocx", .flags = 3),
    {"xallocx", .pointer = 1},
    {"sallocx", .pointer = 1},
    FREES("dallocx"),
    FREES("sdallocx"),
    /* mimalloc and tcmalloc */
    {"zalloc", ALLOCATOR_CALLOC, .size = 1, .zeroes = true},
    {"malloc_aligned", ALLOCATOR_MEMALIGN, .size = 1, .alignment = 2},
    {"zalloc_aligned", ALLOCATOR_MEMALIGN, .size = 1, .alignment = 2, .zeroes = true},
    RESIZES("realloc_aligned", .alignment = 3),
    {"usable_size", .pointer = 1},
    {"malloc_size", .pointer = 1},
    FREES("free_size"),
    FREES("free_aligned"),
    FREES("free_size_aligned"),
};

enum {
    FIRST_PREFIXED_ONLY = 19
};

/* By the starts of their mangled names. */
static const struct allocator_function operators[] = {
    {"_ZnwmSt11align_val_t", ALLOCATOR_NEW, .size = 1, .alignment = 2},
    {"_ZnamSt11align_val_t", ALLOCATOR_NEW_ARRAY, .size = 1, .alignment = 2},
    {"_Znwm", ALLOCATOR_NEW, .size = 1},
    {"_Znam", ALLOCATOR_NEW_ARRAY, .size = 1},
    {"_ZdlPv", ALLOCATOR_NEW, .pointer = 1, .releaser = "delete"},
    {"_ZdaPv", ALLOCATOR_NEW_ARRAY, .pointer = 1, .releaser = "delete[]"},
};

/* Other endings are those of placement forms. */
static const char *const operator_endings[] = {"",
                                               "RKSt9nothrow_t",
                                               "m",
                                               "St11align_val_t",
                                               "mSt11align_val_t",
                                               "St11align_val_tRKSt9nothrow_t"};

static const char *const prefixes[] = {"je_", "_rjem_", "mi_", "tc_", ""};

enum {
    FOUND_MAX = 1024,
    /* Of a module's `probe_words`: it has an allocator other than the C library's. */
    FOREIGN_MODULE_WORD = PROCESS_MODULE_WORD + 1,
};

static struct survey {
    struct found {
        uint64_t address;
        const struct allocator_function *function;
        int prefix; /* -1 for an operator */
    } found[FOUND_MAX];
    unsigned count;
    unsigned basics[ARRAY_COUNT(prefixes)]; /* a bit each for malloc and free */
    bool has_new_handler, is_libc;
} survey;

bool allocator_families_are_apart = true;
static bool has_own_operators;

static const char *after(const char *text, const char *start)
{
    for (; *start; start++)
        if (*text++ != *start)
            return NULL;
    return text;
}

static void add_found(uint64_t address, const struct allocator_function *function, int prefix)
{
    if (survey.count < FOUND_MAX)
        survey.found[survey.count++] = (struct found){address, function, prefix};
}

static void consider_operator(const struct module_symbol *symbol)
{
    const char *ending = NULL;
    size_t i = 0;
    while (i < ARRAY_COUNT(operators) && !(ending = after(symbol->name, operators[i].name)))
        i++;
    for (size_t k = 0; ending && k < ARRAY_COUNT(operator_endings); k++)
        if (strcmp(ending, operator_endings[k]) == 0)
            add_found(symbol->address, &operators[i], -1);
}

static void consider(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    if (symbol->type != STT_FUNC)
        return;
    if (after(symbol->name, "_Z")) {
        survey.has_new_handler |= strcmp(symbol->name, "_ZSt15get_new_handlerv") == 0;
        if (symbol->name[2] == 'n' || symbol->name[2] == 'd')
            consider_operator(symbol);
        return;
    }
    survey.is_libc |= strcmp(symbol->name, "__libc_start_main") == 0;
    const char *name;
    int prefix = 0;
    while (!(name = after(symbol->name, prefixes[prefix])))
        prefix++;
    size_t count = *prefixes[prefix] ? ARRAY_COUNT(functions) : FIRST_PREFIXED_ONLY;
    for (size_t i = 0; i < count; i++) {
        if (*name == *functions[i].name && strcmp(name, functions[i].name) == 0) {
            add_found(symbol->address, &functions[i], prefix);
            survey.basics[prefix] |= i < 2 ? 1U << i : 0;
        }
    }
}

static bool shares_address(const struct found *operator)
{
    for (const struct found *other = survey.found; other < survey.found + survey.count; other++)
        if (other->address == operator->address && other->function->allocator !=
                              operator->function->allocator)
            return true;
    return false;
}

/* A program's own operator new may do anything, so it is left to run, and to call malloc. So are
 * the runtime's operators then, which call the program's. */
bool allocator_symbols_hook(struct engine_module *module, callout_function *serve)
{
    memset(&survey, 0, sizeof survey);
    module_each_symbol(module, consider);
    bool has_allocator = false, is_foreign = false;
    for (size_t prefix = 0; prefix < ARRAY_COUNT(prefixes); prefix++)
        has_allocator |= survey.basics[prefix] == 3;
    for (const struct found *found = survey.found; found < survey.found + survey.count; found++) {
        bool is_operator = found->prefix < 0;
        has_own_operators |= is_operator && !has_allocator && !survey.has_new_handler;
        if (is_operator ? has_own_operators : survey.basics[found->prefix] != 3)
            continue;
        is_foreign |=
            !is_operator && (!survey.is_libc || *prefixes[found->prefix] || found->function->flags);
        allocator_families_are_apart &= !is_operator || !shares_address(found);
        hooks_add(found->address, serve, found->function);
    }
    module->probe_words[FOREIGN_MODULE_WORD] = is_foreign;
    return has_allocator;
}

bool allocator_symbols_are_whole(uint64_t address)
{
    const struct engine_module *module = modules_find(address);
    return module && !module->probe_words[FOREIGN_MODULE_WORD];
}
