#include "types/outline/study.h"

DEFINE_ORDER(compare_stubs, struct plt_entry, range.start)

static struct typed_module *typed(const struct module_outline *outline)
{
    return outline->file->program.modules;
}

static bool has_debug_information(const struct module_outline *outline)
{
    struct module_files files = symbolizer_files(typed(outline)->symbolizer);
    return elf_file_section(files.debug ?: files.module, ".debug_info");
}

struct module_outline *outline_create(struct described_file *file)
{
    struct module_outline *outline = NEW(struct module_outline);
    outline->file = file;
    outline->elf = symbolizer_file(typed(outline)->symbolizer);
    if (!has_debug_information(outline))
        return outline;
    plt_list(outline->elf, false, &outline->stubs);
    VECTOR_SORT(&outline->stubs, compare_stubs);
    objects_of_module(outline);
    return outline;
}

void outline_destroy(struct module_outline *outline)
{
    VECTOR_EACH (function, &outline->functions) {
        outline_object_vector_deinit(&function->objects);
        outline_fact_vector_deinit(&function->facts);
    }
    function_outline_vector_deinit(&outline->functions);
    map_deinit(&outline->function_by_die);
    outline_object_vector_deinit(&outline->globals);
    plt_entry_vector_deinit(&outline->stubs);
    buffer_deinit(&outline->answer);
    free(outline);
}

/* False for a language other than C and C++, whose compilers have other habits. */
static bool read_unit(struct function_study *study)
{
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    if (!dwarf_diecu(&study->die, &unit, NULL, NULL))
        return false;
    const char *producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute)) ?: "";
    study->is_by_gcc = starts_with(producer, "GNU C") || starts_with(producer, "GNU GIMPLE");
    study->is_cxx = die_dialect(&unit, DIALECT_C) == DIALECT_CXX;
    for (const char *flag = producer; (flag = strstr(flag, " -O")); flag++)
        study->is_optimised = flag[3] != '0';
    return study->is_by_gcc || strstr(producer, "clang version");
}

bool study_begin(struct function_study *study)
{
    if (!read_unit(study) || !listing_make(study))
        return false;
    variables_find(study);
    return true;
}

void study_deinit(struct function_study *study)
{
    code_listing_deinit(&study->listing);
    frame_variable_vector_deinit(&study->variables);
    u32_vector_deinit(&study->homeless_sizes);
    free(study->states);
}

static struct function_outline study_function(struct module_outline *outline, Dwarf_Die die)
{
    SCOPED(study_deinit) struct function_study study = {outline, .die = die};
    if (study_begin(&study)) {
        allocas_find(&study);
        flow_solve(&study);
        objects_of_frame(&study);
        facts_find(&study);
        turns_narrow_calls(&study);
    }
    return study.result;
}

static const struct function_outline *function_of(struct module_outline *outline, Dwarf_Die die)
{
    uint32_t index =
        map_intern(&outline->function_by_die, (uintptr_t)die.addr, 0, outline->functions.count);
    if (index == outline->functions.count)
        function_outline_vector_push(&outline->functions, study_function(outline, die));
    return &outline->functions.items[index];
}

/* Where the piece of @function that holds @pc ends. */
static uint64_t end_of_piece(Dwarf_Die *function, uint64_t pc)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;)
        if (start <= pc && pc < end)
            return end;
    return pc + 1;
}

static void add_piece(struct function_outline *page, const struct function_outline *function,
                      struct range piece)
{
    size_t known = page->facts.count;
    VECTOR_EACH (fact, &function->facts) {
        if (!range_contains(piece, fact->address))
            continue;
        struct outline_fact placed = *fact;
        placed.first_object += page->objects.count;
        outline_fact_vector_push(&page->facts, placed);
    }
    if (page->facts.count > known)
        outline_object_vector_push_all(&page->objects, &function->objects);
}

static void write_answer(struct buffer *out, const struct outline_object_vector *objects,
                         const struct outline_fact_vector *facts)
{
    struct outline_head head = {objects->count, facts->count};
    buffer_append(out, &head, sizeof head);
    if (objects->count)
        buffer_append(out, objects->items, objects->count * sizeof *objects->items);
    if (facts->count)
        buffer_append(out, facts->items, facts->count * sizeof *facts->items);
}

static void answer_page(struct module_outline *outline, struct range code)
{
    struct function_outline page = {0};
    for (uint64_t pc = code.start, end; pc < code.end; pc = end) {
        Dwarf_Die die;
        if (module_function(typed(outline), pc, &die)) {
            end = min_u64(end_of_piece(&die, pc), code.end);
            add_piece(&page, function_of(outline, die), (struct range){pc, end});
        } else {
            end = max_u64(described_file_code_around(outline->file, pc).end, pc + 1);
        }
    }
    write_answer(&outline->answer, &page.objects, &page.facts);
    outline_object_vector_deinit(&page.objects);
    outline_fact_vector_deinit(&page.facts);
}

struct bytes outline_get(struct module_outline *outline, uint32_t page)
{
    if (!outline->has_answer || outline->answered_page != page) {
        outline->answer.count = 0;
        if (page != OUTLINE_GLOBALS)
            answer_page(outline, range_at((uint64_t)page * PAGE_BYTES, PAGE_BYTES));
        else if (has_debug_information(outline))
            write_answer(&outline->answer, &outline->globals, &(struct outline_fact_vector){0});
    }
    outline->has_answer = true;
    outline->answered_page = page;
    return (struct bytes){(const uint8_t *)outline->answer.items, outline->answer.count};
}
