#include "probes/heap/redirect.h"

#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "engine/cache/hooks.h"
#include "engine/message.h"
#include "probes/heap/routines.h"

enum {
    ROUTINES_MAX = 64
};

static struct routine_survey {
    bool is_libc, has_resolvers;
    uint64_t chk_fail, lower_case_table;
    uint64_t resolvers[ROUTINES_MAX], functions[ROUTINES_MAX];
} survey;

/* The vector routines of libc that have no exact version. */
static struct {
    struct range libc_code;
    struct message names;
    atomic_bool is_mentioned;
} unknown;

static void consider(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    const char *name = symbol->name;
    if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) || !name[0] || name[1] == 'Z')
        return;
    survey.is_libc |= strcmp(name, "__libc_start_main") == 0;
    if (strcmp(name, "__chk_fail") == 0)
        survey.chk_fail = symbol->address;
    if (strcmp(name, "__ctype_tolower_loc") == 0)
        survey.lower_case_table = symbol->address;
    for (size_t i = 0; routines[i].name; i++) {
        if (*name != *routines[i].name || strcmp(name, routines[i].name) != 0)
            continue;
        survey.has_resolvers |= symbol->type == STT_GNU_IFUNC;
        (symbol->type == STT_FUNC ? survey.functions : survey.resolvers)[i] = symbol->address;
    }
}

static bool is_named_like_a_routine(const char *name)
{
    static const char *const beginnings[] = {"mem", "rawmem", "str", "stp", "wc", "wmem"};
    while (*name == '_')
        name++;
    for (size_t i = 0; i < ARRAY_COUNT(beginnings); i++)
        if (strncmp(name, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return false;
}

static void note_if_unknown(struct engine_module *module, const struct module_symbol *symbol)
{
    if (symbol->type != STT_GNU_IFUNC || !is_named_like_a_routine(symbol->name))
        return;
    for (size_t i = 0; routines[i].name; i++)
        if (survey.resolvers[i] == symbol->address)
            return;
    unknown.libc_code = module->code;
    message_format(&unknown.names, "%s%s", unknown.names.length ? ", " : "", symbol->name);
}

static void resolve(struct engine_thread *thread, const void *routine)
{
    thread_return(thread, (uintptr_t)((const struct routine *)routine)->function);
}

/* Another C library than glibc has other locales, and compares letters one by one. */
static bool needs_locale(const char *name)
{
    return strncmp(name, "strcase", 7) == 0 || strncmp(name, "strncase", 8) == 0;
}

/* glibc builds its plain routines on the others, which are exact. But none of those can see that
 * what is appended overlaps what is there. */
static bool is_appending(const char *name)
{
    return ends_with(name, "cat") || ends_with(name, "cat_chk");
}

/* glibc's memcpy and memmove are the same code, so it is their resolvers that tell them apart. */
void redirect_module_loaded(struct engine_module *module, callout_function *on_tell)
{
    if (module->is_engine)
        return;
    memset(&survey, 0, sizeof survey);
    module_each_symbol(module, consider);
    if (!survey.is_libc)
        return;
    if (!unknown.names.length)
        module_each_symbol(module, note_if_unknown);
    if (!routine_settings.lower_case_table) {
        routine_settings.chk_fail = (void (*)(void))survey.chk_fail;
        routine_settings.lower_case_table = (const int32_t **(*)(void))survey.lower_case_table;
        modules_add_engine();
        for (const uint64_t *tell = __start_routine_tells; tell < __stop_routine_tells; tell++)
            hooks_add(*tell, on_tell, NULL);
    }
    for (size_t i = 0; routines[i].name; i++) {
        if (needs_locale(routines[i].name) && !(survey.lower_case_table && survey.has_resolvers))
            continue;
        if (survey.resolvers[i])
            hooks_add(survey.resolvers[i], resolve, &routines[i]);
        else if (survey.functions[i] && (!survey.has_resolvers || is_appending(routines[i].name)))
            hooks_replace(survey.functions[i], (uintptr_t)routines[i].function);
    }
}

void redirect_doubt_vector_read(uint64_t instruction)
{
    if (!range_contains(unknown.libc_code, instruction) ||
        atomic_exchange(&unknown.is_mentioned, true))
        return;
    message_warn(MESSAGE("A read that is reported inside libc may be no error. This libc has "
                         "string routines that dowse does not know, and those may read past the "
                         "ends of blocks on purpose: %s.",
                         unknown.names.text));
}

const char *redirect_name(uint64_t address)
{
    const struct routine *routine = routines;
    while (routine->name && (uintptr_t)routine->function != address)
        routine++;
    return routine->name;
}
