/* Finds the names and declarations of what an outline has. */
#include "types/outline/study.h"

/* dwarf_decl_file takes file 0 for none, though DWARF 5 gives that number to the unit's own. */
static void find_declaration(Dwarf_Die *variable, struct declaration *out)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(variable, DW_AT_decl_file, &attribute), &number) ==
            0 &&
        dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) &&
        dwarf_getsrcfiles(&unit, &files, NULL) == 0)
        out->file = dwarf_filesrc(files, number, NULL, NULL);
    int line;
    out->line = dwarf_decl_line(variable, &line) == 0 ? line : 0;
}

/* The array of variable length, within @scope, that is declared on @line. */
static const char *array_declared_at(Dwarf_Die *scope, uint32_t line, unsigned nesting)
{
    DIE_EACH_CHILD (child, scope) {
        Dwarf_Die type;
        int own_line;
        if (dwarf_tag(&child) == DW_TAG_variable && dwarf_decl_line(&child, &own_line) == 0 &&
            (uint32_t)own_line == line && die_follow(&child, DW_AT_type, &type) &&
            dwarf_tag(&type) == DW_TAG_array_type && dwarf_aggregate_size(&type, &(Dwarf_Word){0}))
            return dwarf_diename(&child);
        const char *name =
            nesting < DEEPEST_NESTING ? array_declared_at(&child, line, nesting + 1) : NULL;
        if (name)
            return name;
    }
    return NULL;
}

static struct declaration name_maker(struct module_outline *outline, Dwarf_Die function,
                                     uint64_t pc)
{
    struct source_frame place =
        *symbolizer_lookup(outline->file->program.modules->symbolizer, pc).frames;
    return (struct declaration){array_declared_at(&function, place.line, 0), place.function,
                                place.file, .line = place.line};
}

struct declaration outline_name_block(struct module_outline *outline, uint64_t pc)
{
    Dwarf_Die function;
    return module_function(outline->file->program.modules, pc, &function)
               ? name_maker(outline, function, pc)
               : (struct declaration){0};
}

/* A function that is inlined twice has two entries for each of its variables. */
static void list_sharers(const struct function_study *study, struct frame_part span,
                         const struct frame_variable *owner, struct buffer *out)
{
    VECTOR_EACH (variable, &study->variables) {
        Dwarf_Die die = variable->die;
        if (!variable->is_certain || !die.addr || !dwarf_diename(&die) ||
            !variable_meets(variable, span.start, span.bytes) ||
            (owner && owner->die.addr &&
             die_declaration(owner->die).addr == die_declaration(die).addr))
            continue;
        AUTO(free) char *name = memory_format("`%s`", dwarf_diename(&die));
        if (!out->count || !strstr(buffer_text(out), name))
            buffer_format(out, "%s%s", out->count ? ", " : "", name);
    }
}

struct declaration outline_name_local(struct module_outline *outline, uint64_t pc,
                                      struct frame_part span, struct buffer *sharers)
{
    SCOPED(study_deinit) struct function_study study = {.module = outline};
    if (!module_function(outline->file->program.modules, pc, &study.die) || !study_begin(&study))
        return (struct declaration){0};
    const struct frame_variable *owner = turns_find(&study, span.start, span.bytes, pc);
    list_sharers(&study, span, owner, sharers);
    /* An optimised function may also keep a scalar in its frame. */
    if (!owner && !sharers->count)
        owner = VECTOR_FIND(each, &study.variables,
                            variable_meets(each, span.start, span.bytes) &&
                                variable_is_in_scope(each, pc));
    if (!owner)
        return (struct declaration){0};
    struct frame_variable variable = *owner;
    if (!variable.die.addr)
        return name_maker(outline, variable.function, variable.pc);
    struct declaration found = {dwarf_diename(&variable.die), dwarf_diename(&variable.function),
                                .span = {variable.start, variable.bytes}};
    find_declaration(&variable.die, &found);
    return found;
}

struct declaration outline_name_global(struct module_outline *outline, uint64_t address)
{
    struct declaration found = {0};
    struct variable symbol;
    SCOPED(die_vector_deinit) struct die_vector dies = {0};
    module_variables_at(outline->file->program.modules, address, &dies);
    if (dies.count) {
        found.name = dwarf_diename(dies.items);
        find_declaration(dies.items, &found);
    }
    if (!found.name &&
        symbolizer_variable(outline->file->program.modules->symbolizer, address, &symbol))
        found.name = symbol.name;
    return found;
}
