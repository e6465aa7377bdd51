#include "capture/attach/plan.h"

#include <string.h>

#include "base/files.h"
#include "capture/import/detour_plan.h"
#include "capture/import/trampoline.h"
#include "functions/allocators.h"
#include "heaps/untracked.h"
#include "heaps/unwalked.h"

enum {
    MOST_ARGUMENTS = 5, /* the agent's doors keep the register of the sixth for themselves */
    LONGEST_EXIT_BYTES = 1024,
};

PRINTF_LIKE(3, 4)
static void add_gap(struct attach_plan *plan, uint32_t module, const char *format, ...)
{
    AUTO(free) char *why = FORMAT_ARGUMENTS(format);
    SCOPED(buffer_deinit) struct buffer entry = {0};
    buffer_format(&entry, "all of the heap of %s%c%s%c",
                  path_base(plan->modules.items[module].path), '\0', why, '\0');
    if (plan->gaps.bytes + entry.count > sizeof plan->gaps.items)
        return;
    memcpy(plan->gaps.items + plan->gaps.bytes, entry.items, entry.count);
    plan->gaps.bytes += entry.count;
}

/* Its address is 0 if there is none. */
static struct elf_symbol find_symbol(const struct known_module *file, uint32_t table,
                                     const char *name)
{
    struct elf_symbols symbols = {0};
    if (file->symbolizer)
        symbols = elf_file_symbols(symbolizer_file(file->symbolizer), table);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.section != SHN_UNDEF && strcmp(symbol.name, name) == 0)
            return symbol;
    }
    return (struct elf_symbol){0};
}

static void add_hook(struct attach_plan *plan, uint32_t module, struct planned_detour detour)
{
    detour.address += plan->modules.items[module].bias;
    planned_hook_vector_push(&plan->hooks,
                             (struct planned_hook){detour, module, .attempt = plan->hooks.count});
}

static bool is_form_of_new(const struct allocator_function *function)
{
    return function->action == ACTION_ALLOCATE &&
           (function->allocator == ALLOCATOR_NEW || function->allocator == ALLOCATOR_NEW_ARRAY);
}

static bool may_throw(const char *name, const struct allocator_function *function)
{
    return strstr(name, "new_realloc") || (is_form_of_new(function) && !strstr(name, "nothrow"));
}

/* The hook that allocates as @function does but gives NULL when it cannot; or NO_INDEX. */
static uint32_t find_attempt(const struct attach_plan *plan, uint32_t module,
                             const struct allocator_function *function)
{
    if (function->size != 1 || function->count)
        return NO_INDEX;
    VECTOR_EACH (hook, &plan->hooks) {
        struct allocator_function other;
        if (hook->module == module && strstr(hook->detour.name, "nothrow") &&
            allocator_function_find(hook->detour.name, &other) && is_form_of_new(&other) &&
            other.alignment == function->alignment)
            return hook - plan->hooks.items;
    }
    return NO_INDEX;
}

DEFINE_VECTOR(planned_detour_vector, struct planned_detour)

/* Returns the name of one that gets no hook though it gives blocks, or NULL. */
static const char *add_entry_points(struct attach_plan *plan, uint32_t module,
                                    const struct planned_detour_vector *detours, bool are_throwing)
{
    const char *left_out = NULL;
    VECTOR_EACH (detour, detours) {
        struct allocator_function function;
        if (detour->mapper_bytes || !allocator_function_find(detour->name, &function) ||
            may_throw(detour->name, &function) != are_throwing ||
            function.action == ACTION_DROP_HEAP || function.action == ACTION_ENTER_HEAP ||
            (module == plan->glibc && function.maker == MAKER_CXX))
            continue;
        uint32_t attempt = are_throwing ? find_attempt(plan, module, &function) : plan->hooks.count;
        if (attempt == NO_INDEX || function.offset > MOST_ARGUMENTS) {
            left_out = detour->name;
            continue;
        }
        add_hook(plan, module, *detour);
        plan->hooks.items[plan->hooks.count - 1].attempt = attempt;
    }
    return left_out;
}

static struct error *plan_allocator(struct attach_plan *plan, uint32_t module,
                                    struct known_module *file)
{
    SCOPED(planned_detour_vector_deinit) struct planned_detour_vector detours = {0};
    struct detour_section section;
    do {
        detour_plan_give(file, detours.count, &section);
        for (size_t i = 0; i < DETOURS_IN_PIECE && detours.count < section.count; i++)
            planned_detour_vector_push(&detours, section.piece[i]);
    } while (detours.count < section.count);
    if (section.failure[0] && module == plan->glibc)
        return error_new("in its C library, %s", section.failure);
    if (section.failure[0]) {
        add_gap(plan, module, "any allocator that it has is not recorded, since %s",
                section.failure);
        return NULL;
    }
    const char *hidden = known_module_trait(file, HOLDS_HIDDEN_ALLOCATOR)
                             ?: section.allocator[0] ? NULL
                                                     : known_module_trait(file, HOLDS_ALLOCATOR);
    if (hidden)
        add_gap(plan, module,
                "it has an allocator linked in (%s) whose functions dowse cannot find. If it is "
                "stripped, keep its symbol table",
                hidden);
    if (!section.allocator[0])
        return NULL;
    const char *left_out = add_entry_points(plan, module, &detours, false);
    left_out = add_entry_points(plan, module, &detours, true) ?: left_out;
    if (module == plan->glibc)
        return NULL;
    plan->other_allocator = module;
    add_gap(plan, module, UNWALKED_HEAP_GAP);
    if (left_out)
        add_gap(plan, module, "calls of a few rare functions, such as %s, may go unseen", left_out);
    return NULL;
}

/* Without this hook, a process that ends has no leak check, and its recording says so. */
static void plan_exit(struct attach_plan *plan, uint32_t module, const struct known_module *file)
{
    struct elf_symbol symbol = find_symbol(file, SHT_DYNSYM, "_Exit");
    if (!symbol.address)
        symbol = find_symbol(file, SHT_SYMTAB, "_Exit");
    uint8_t code[LONGEST_EXIT_BYTES];
    size_t count = target_read(plan->target, plan->modules.items[module].bias + symbol.address,
                               code, sizeof code);
    struct planned_detour detour = {symbol.address, .name = "_exit"};
    if (symbol.address && trampoline_make((struct bytes){code, count}, symbol.size_bytes, &detour))
        add_hook(plan, module, detour);
}

static struct error *plan_module(struct attach_plan *plan, uint32_t index,
                                 struct module_cache *cache)
{
    const struct target_module *module = &plan->modules.items[index];
    const char *name = path_base(module->path);
    /* An older loader has a malloc that serves only its own start. */
    if (starts_with_any(name, WORDS("ld-linux", "ld-2.")))
        plan->loader = index;
    if (module->path[0] != '/' || index == plan->loader)
        return NULL;
    struct known_module *file = module_cache_open_loaded(cache, module, cache->search);
    bool is_static = index == plan->program && !target_module_segment(module, PT_INTERP);
    bool is_shared_glibc = untracked_is_libc(module);
    if (plan->glibc == NO_INDEX &&
        (is_shared_glibc || (is_static && find_symbol(file, SHT_SYMTAB, "main_arena").address &&
                             !known_module_trait(file, HOLDS_ALLOCATOR))))
        plan->glibc = index;
    uint64_t finder =
        is_shared_glibc ? find_symbol(file, SHT_DYNSYM, "_dl_find_object").address : 0;
    if (finder)
        plan->find_object = module->bias + finder;
    if (index == plan->program && !target_module_segment(module, PT_GNU_EH_FRAME))
        plan->program_eh_frame = target_module_find_section(plan->target, module, ".eh_frame");
    struct error *error = plan_allocator(plan, index, file);
    if (is_static || is_shared_glibc || starts_with_any(name, WORDS("ld-musl", "libc.so")))
        plan_exit(plan, index, file);
    return error;
}

static uint32_t find_program(const struct attach_plan *plan)
{
    SCOPED(buffer_deinit) struct buffer vector = files_text("/proc/%d/auxv", plan->target->pid);
    const Elf64_auxv_t *items = (const Elf64_auxv_t *)vector.items;
    for (size_t i = 0; i < vector.count / sizeof *items; i++)
        if (items[i].a_type == AT_ENTRY)
            return target_module_find(&plan->modules, items[i].a_un.a_val);
    return NO_INDEX;
}

static struct error *explain_no_allocator(const struct attach_plan *plan,
                                          struct module_cache *cache)
{
    const char *what = plan->gaps.items;
    if (plan->gaps.bytes)
        return error_new("dowse could not check %s: %s", what, what + strlen(what) + 1);
    const struct known_module *file =
        module_cache_open_loaded(cache, &plan->modules.items[plan->program], cache->search);
    if (!file->symbolizer || !elf_file_symbols(symbolizer_file(file->symbolizer), SHT_SYMTAB).count)
        return error_new("it has no malloc that dowse can find. If it is static and stripped, keep "
                         "its symbol table");
    if (find_symbol(file, SHT_SYMTAB, "malloc").address)
        return error_new("it has malloc but no free, which the linker leaves out of a program that "
                         "never frees. Start it with 'dowse run' instead");
    return error_new("its symbols name no malloc and free, nor another allocator that dowse knows");
}

struct error *attach_plan_init(struct attach_plan *plan, pid_t tid, struct module_cache *cache)
{
    *plan =
        (struct attach_plan){.glibc = NO_INDEX, .loader = NO_INDEX, .other_allocator = NO_INDEX};
    struct error *error = target_open_process(tid, &plan->target);
    if (error)
        return error;
    target_list_modules(plan->target, &plan->modules);
    plan->program = find_program(plan);
    Elf64_Ehdr header = {0};
    target_read(plan->target, attach_plan_range(plan, plan->program).start, &header, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
        return error_new("dowse finds no program for x86-64 in it");
    for (uint32_t i = 0; !error && i < plan->modules.count; i++)
        error = plan_module(plan, i, cache);
    if (!error && plan->glibc == NO_INDEX && plan->other_allocator == NO_INDEX)
        return explain_no_allocator(plan, cache);
    if (!error && plan->hooks.count > AGENT_HOOKS_MAX)
        return error_new("its allocators have more than %d functions", AGENT_HOOKS_MAX);
    return error;
}

void attach_plan_deinit(struct attach_plan *plan)
{
    planned_hook_vector_deinit(&plan->hooks);
    target_module_vector_deinit(&plan->modules);
    target_destroy_cleanup(&plan->target);
    plan->target = NULL;
}

const char *attach_plan_find_newcomer(const struct attach_plan *plan,
                                      const struct attach_plan *later)
{
    VECTOR_EACH (hook, &later->hooks)
        if (strcmp(hook->detour.name, "_exit") != 0 &&
            !VECTOR_ANY(known, &plan->hooks, known->detour.address == hook->detour.address))
            return later->modules.items[hook->module].path;
    return NULL;
}
