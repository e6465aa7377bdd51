#include "types/vtables.h"

#include "names/demangle/demangle.h"
#include "types/spelling.h"

enum {
    MOST_FUNCTIONS_TRIED = 64,
    LONGEST_CLASS_SYMBOL = 4096,
};

struct vtable_answer {
    bool is_asked, is_found;
    struct dynamic_type type;
};

static bool find_function_class(struct walk *walk, struct typed_module *module, uint64_t address,
                                struct dynamic_type *out)
{
    Dwarf_Die function, parent;
    if (!module_function(module, address, &function) ||
        !module_parent(module, &function, &parent) || !tag_is_aggregate(dwarf_tag(&parent)))
        return false;
    out->type = program_type(&walk->program, module, parent);
    return true;
}

static const char *symbol_at(struct walk *walk, uint64_t address)
{
    struct range extent;
    struct typed_module *module = program_module(&walk->program, address);
    return module ? module_symbol(module, address, &extent) : NULL;
}

/* Whether the symbol at @address is of a member of the class that the demangler calls @name. */
static bool is_member_of(struct walk *walk, uint64_t address, const char *name)
{
    const char *symbol = symbol_at(walk, address);
    SCOPED(buffer_deinit) struct buffer function = {0};
    if (!symbol || demangle_name(symbol, false, &function) != LANGUAGE_CXX ||
        !starts_with(buffer_text(&function), name))
        return false;
    const char *rest = function.items + strlen(name);
    return starts_with(rest, "::") && rest[2 + strcspn(rest + 2, ":(<")] == '(';
}

/* Compilers fold functions that are alike, and then the symbol and DWARF may name different ones.
 */
static bool is_called(struct type *type, const char *name)
{
    const char *own = type && !type->is_opaque ? dwarf_diename(&type->die) : NULL;
    return own && memmem(name, strlen(name), own, strcspn(own, "<"));
}

/* By way of one of its own virtual functions, which needs only their unit, and works for classes
 * whose names are not unique. Failing that, by name. */
static struct type *find_class(struct walk *walk, struct typed_module *module, struct range vtable,
                               const char *name)
{
    vtable.end = min_u64(vtable.end, vtable.start + 8 * MOST_FUNCTIONS_TRIED);
    for (uint64_t entry = vtable.start; entry < vtable.end; entry += 8) {
        uint64_t function = target_word(walk->program.target, entry);
        struct type *type =
            is_member_of(walk, function, name) ? vtables_function_class(walk, function) : NULL;
        if (is_called(type, name))
            return type;
    }
    return program_find_type(&walk->program, module, name);
}

/* A stripped program still names its classes in their type_info, before each vtable. */
static char *symbol_from_type_info(struct walk *walk, uint64_t pointer)
{
    const struct target *target = walk->program.target;
    uint64_t type_info = target_word(target, pointer - 8);
    if (!program_module(&walk->program, type_info))
        return NULL;
    const char *kind = symbol_at(walk, target_word(target, type_info));
    char name[LONGEST_CLASS_SYMBOL] = "";
    if (!kind || !starts_with(kind, "_ZTVN10__cxxabiv1"))
        return NULL;
    target_read(target, target_word(target, type_info + 8), name, sizeof name - 1);
    return memory_format("_ZTV%s", name + (name[0] == '*'));
}

static bool read_vtable(struct walk *walk, struct typed_module *module, uint64_t pointer,
                        struct dynamic_type *out)
{
    static const char title[] = "vtable for ";
    out->top_offset = -target_word(walk->program.target, pointer - 16);
    if (pointer % 8 != 0 || out->top_offset > UINT32_MAX || out->top_offset % 8 != 0)
        return false;
    struct range vtable = {0};
    const char *symbol = module_symbol(module, pointer - 8, &vtable);
    AUTO(free) char *recovered = symbol ? NULL : symbol_from_type_info(walk, pointer);
    if (!symbol && !recovered)
        return !module->symbols.has_static_symbols;
    SCOPED(buffer_deinit) struct buffer text = {0};
    demangle_name(symbol ?: recovered, false, &text);
    if (!starts_with(buffer_text(&text), title))
        return symbol && (starts_with(symbol, "_ZTV") || starts_with(symbol, "_ZTC"));
    const char *name = text.items + strlen(title);
    out->type = find_class(walk, module, vtable, name);
    out->name = spell_name(name, DIALECT_CXX, &walk->texts);
    return true;
}

/* rustc describes each vtable as a variable. The linker may have merged those that are alike. */
static bool read_rust_vtable(struct walk *walk, struct typed_module *module, uint64_t pointer,
                             struct dynamic_type *out)
{
    SCOPED(die_vector_deinit) struct die_vector variables = {0};
    module_variables_at(module, pointer, &variables);
    VECTOR_EACH (variable, &variables) {
        Dwarf_Die die;
        if (!die_follow(variable, DW_AT_type, &die) ||
            !die_follow(&die, DW_AT_containing_type, &die))
            continue;
        struct type *type = program_type(&walk->program, module, die);
        if (out->type && !type_equals(out->type, type))
            return false;
        out->type = type;
    }
    return true;
}

static const struct dynamic_type *ask(struct walk *walk, uint64_t pointer, enum question question)
{
    struct typed_module *module = program_module(&walk->program, pointer);
    if (!module)
        return NULL;
    struct vtable_answer *answer = walk_memo(walk, question, pointer, sizeof *answer);
    if (!answer->is_asked) {
        answer->is_asked = true;
        answer->is_found = question == ASK_CLASS ? read_vtable(walk, module, pointer, &answer->type)
                           : question == ASK_IMPLEMENTOR
                               ? read_rust_vtable(walk, module, pointer, &answer->type)
                               : find_function_class(walk, module, pointer, &answer->type);
    }
    return answer->is_found ? &answer->type : NULL;
}

const struct dynamic_type *vtables_class(struct walk *walk, uint64_t pointer)
{
    return ask(walk, pointer, ASK_CLASS);
}

struct type *vtables_implementor(struct walk *walk, uint64_t pointer)
{
    const struct dynamic_type *answer = ask(walk, pointer, ASK_IMPLEMENTOR);
    return answer ? answer->type : NULL;
}

struct type *vtables_function_class(struct walk *walk, uint64_t address)
{
    const struct dynamic_type *answer = ask(walk, address, ASK_FUNCTION);
    return answer ? answer->type : NULL;
}
