#include "capture/import/detour_plan.h"

#include <stdio.h>
#include <string.h>

#include "capture/import/trampoline.h"
#include "functions/allocators.h"
#include "functions/unwinders.h"

struct detour_plan {
    struct detour_section summary; /* with no piece */
    struct planned_detour items[];
};

enum candidate_role {
    CANDIDATE_ENTRY_POINT,
    CANDIDATE_MAPPER,
    CANDIDATE_HOUSEKEEPER,
    CANDIDATE_UNWINDER,
};

struct detour_candidate {
    struct elf_symbol symbol;
    enum candidate_role role;
    struct allocator_function function;
};

DEFINE_VECTOR(detour_candidate_vector, struct detour_candidate)

struct detour_survey {
    const struct elf_file *file;
    struct detour_candidate_vector candidates;
    bool has_malloc[MAKER_COUNT], has_free[MAKER_COUNT];
    bool destroys_heaps;
    uint64_t heap_visitor;
};

static void consider(struct detour_survey *survey, struct elf_symbol symbol)
{
    struct detour_candidate candidate = {.symbol = symbol};
    const struct allocator_function *function = &candidate.function;
    if (starts_with(symbol.name, "mi_") && strcmp(symbol.name, "mi_heap_visit_blocks") == 0)
        survey->heap_visitor = symbol.address;
    if (table_action_find(symbol.name))
        candidate.role = CANDIDATE_UNWINDER;
    else if (allocator_name_is_mapper(symbol.name))
        candidate.role = CANDIDATE_MAPPER;
    else if (allocator_name_is_housekeeper(symbol.name))
        candidate.role = CANDIDATE_HOUSEKEEPER;
    else if (!allocator_function_find(symbol.name, &candidate.function) ||
             function->maker == MAKER_ALIAS)
        return;
    survey->destroys_heaps |= function->action == ACTION_FREE_HEAP;
    if (function->traits & TRAIT_BASIC)
        (function->action == ACTION_FREE ? survey->has_free : survey->has_malloc)[function->maker] =
            true;
    detour_candidate_vector_push(&survey->candidates, candidate);
}

static void list_candidates(struct detour_survey *survey, uint32_t table)
{
    struct elf_symbols symbols = elf_file_symbols(survey->file, table);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type == STT_FUNC && symbol.section != SHN_UNDEF)
            consider(survey, symbol);
    }
}

static bool has_allocator_of(const struct detour_survey *survey, enum allocator_maker maker)
{
    return survey->has_malloc[maker] && survey->has_free[maker];
}

static bool has_any_allocator(const struct detour_survey *survey)
{
    for (enum allocator_maker maker = MAKER_ANY; maker < MAKER_CXX; maker++)
        if (has_allocator_of(survey, maker))
            return true;
    return false;
}

/* A function that only answers a question changes no block. It may also be so simple that its
 * callers count on it to leave their registers alone. */
static bool is_wanted(const struct detour_survey *survey, const struct detour_candidate *candidate)
{
    const struct allocator_function *function = &candidate->function;
    if (candidate->role != CANDIDATE_ENTRY_POINT || function->maker == MAKER_CXX)
        return has_any_allocator(survey);
    return has_allocator_of(survey, function->maker) && function->action != ACTION_MEASURE &&
           function->action != ACTION_OWNS;
}

static struct bytes code_from(const struct elf_file *file, uint64_t address)
{
    const struct elf_section *section = elf_file_section_at(file, address);
    uint64_t offset = section ? address - section->addresses.start : 0;
    return section ? bytes_slice(section->stored, offset, section->stored.count - offset)
                   : (struct bytes){0};
}

static struct planned_detour *find_planned(struct detour_plan *plan, uint64_t address)
{
    for (size_t i = 0; i < plan->summary.count; i++)
        if (plan->items[i].address == address)
            return &plan->items[i];
    return NULL;
}

/* Of the names of one function, `new` is likelier to be the one that is called than `new[]`. */
static bool add(struct detour_plan *plan, const struct elf_file *file,
                const struct detour_candidate *candidate)
{
    const struct elf_symbol *symbol = &candidate->symbol;
    struct planned_detour *known = find_planned(plan, symbol->address);
    if (known && candidate->function.allocator == ALLOCATOR_NEW && starts_with(known->name, "_Zna"))
        text_copy(known->name, sizeof known->name, symbol->name);
    if (known)
        return true;
    struct planned_detour detour = {.address = symbol->address};
    text_copy(detour.name, sizeof detour.name, symbol->name);
    if (candidate->role == CANDIDATE_MAPPER)
        detour.mapper_bytes = max_u64(symbol->size_bytes, 1);
    else if (!trampoline_make(code_from(file, symbol->address), symbol->size_bytes, &detour))
        return false;
    plan->items[plan->summary.count++] = detour;
    return true;
}

/* With only some of an allocator's functions, blocks would be called lost that are not. */
static void add_allocator(struct detour_plan *plan, const struct detour_survey *survey)
{
    size_t count_before = plan->summary.count;
    VECTOR_EACH (candidate, &survey->candidates) {
        if (candidate->role == CANDIDATE_UNWINDER || !is_wanted(survey, candidate) ||
            add(plan, survey->file, candidate) || candidate->role == CANDIDATE_HOUSEKEEPER)
            continue;
        snprintf(plan->summary.failure, sizeof plan->summary.failure,
                 "the first instructions of %.40s cannot be moved to make room for a jump",
                 candidate->symbol.name);
        plan->summary.count = count_before;
        return;
    }
}

static struct detour_plan *detour_plan_create(struct known_module *module)
{
    struct detour_survey survey = {.file = symbolizer_file(module->symbolizer)};
    bool is_stripped = !elf_file_symbols(survey.file, SHT_SYMTAB).count;
    list_candidates(&survey, is_stripped ? SHT_DYNSYM : SHT_SYMTAB);
    struct detour_plan *plan = (struct detour_plan *)NEW_ARRAY(
        char, sizeof *plan + survey.candidates.count * sizeof *plan->items);
    VECTOR_EACH (candidate, &survey.candidates)
        if (candidate->role == CANDIDATE_UNWINDER)
            add(plan, survey.file, candidate);
    if (has_any_allocator(&survey)) {
        text_copy(plan->summary.allocator, sizeof plan->summary.allocator,
                  known_module_trait(module, HOLDS_ALLOCATOR) ?: "its own malloc");
        plan->summary.is_partial = known_module_trait(module, HOLDS_HIDDEN_ALLOCATOR) != NULL;
        plan->summary.destroys_heaps = survey.destroys_heaps;
        plan->summary.heap_visitor = survey.heap_visitor;
        add_allocator(plan, &survey);
    }
    detour_candidate_vector_deinit(&survey.candidates);
    return plan;
}

void detour_plan_give(struct known_module *module, uint64_t first, struct detour_section *out)
{
    if (!module || !module->symbolizer) {
        *out = (struct detour_section){.failure = "dowse could not read its file"};
        return;
    }
    if (!module->detours)
        module->detours = detour_plan_create(module);
    const struct detour_plan *plan = module->detours;
    *out = plan->summary;
    for (uint64_t i = first; i < plan->summary.count && i - first < DETOURS_IN_PIECE; i++)
        out->piece[i - first] = plan->items[i];
}
