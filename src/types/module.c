#include "types/module.h"

#include "names/debug_files.h"

static struct module_files files_of(struct module *module)
{
    return module->symbolizer ? symbolizer_files(module->symbolizer) : (struct module_files){0};
}

static bool open_supplement(struct module *module, struct elf_file *file)
{
    struct debug_finder finder = {.search = module->search, .module_path = module->loaded->path};
    module->supplement = debug_files_find_supplement(&finder, file);
    buffer_deinit(&finder.refusals);
    if (module->supplement)
        module->shared = dwarf_open(module->supplement);
    if (module->shared.dwarf)
        dwarf_setalt(module->main.dwarf, module->shared.dwarf);
    return module->shared.dwarf;
}

static void list_units(struct module *module, Dwarf *dwarf)
{
    Dwarf_Die root, split;
    uint8_t kind;
    for (Dwarf_CU *cu = NULL; !dwarf_get_units(dwarf, cu, &cu, NULL, &kind, &root, &split);) {
        bool is_split = kind == DW_UT_skeleton && split.addr;
        if (!root.addr)
            continue;
        die_index_code(&root, &module->code,
                       die_vector_push(&module->roots, is_split ? split : root));
        if (die_dialect(&root, DIALECT_C) == DIALECT_CXX)
            module->dialect = DIALECT_CXX;
    }
}

static void open_dwarf(struct module *module)
{
    if (module->has_dwarf)
        return;
    module->has_dwarf = true;
    struct module_files files = files_of(module);
    struct elf_file *file = (struct elf_file *)(files.debug ?: files.module);
    if (!file || !elf_file_section(file, ".debug_info"))
        return;
    module->main = dwarf_open(file);
    if (!module->main.dwarf ||
        (debug_files_supplement_name(file) && !open_supplement(module, file)))
        return;
    list_units(module, module->main.dwarf);
    list_units(module, module->shared.dwarf);
    range_index_sort(&module->code);
}

void module_deinit(struct module *module)
{
    VECTOR_EACH (unit, &module->units)
        unit_destroy(*unit);
    unit_vector_deinit(&module->units);
    map_deinit(&module->unit_by_cu);
    map_deinit(&module->definition_by_key);
    definition_vector_deinit(&module->definitions);
    static_variable_vector_deinit(&module->variables);
    die_vector_deinit(&module->roots);
    range_index_deinit(&module->code);
    symbol_table_deinit(&module->symbols);
    dwarf_close(&module->main);
    dwarf_close(&module->shared);
    elf_file_destroy(module->supplement);
}

const char *module_symbol(struct module *module, uint64_t address, struct range *extent)
{
    if (!module->has_symbols) {
        module->has_symbols = true;
        symbol_table_add(&module->symbols, files_of(module).debug);
        symbol_table_add(&module->symbols, files_of(module).module);
        symbol_table_sort(&module->symbols);
    }
    uint64_t bias = module->loaded->bias;
    const struct indexed_range *found = symbol_table_find(&module->symbols, address - bias, NULL);
    if (!found)
        return NULL;
    *extent = (struct range){found->range.start + bias, found->range.end + bias};
    return module->symbols.symbols.items[found->value].name;
}

struct unit *module_unit(struct module *module, Dwarf_Die *die)
{
    uint32_t index = map_intern(&module->unit_by_cu, (uintptr_t)die->cu, 0, module->units.count);
    if (index == module->units.count) {
        Dwarf_Die root = *die;
        dwarf_diecu(die, &root, NULL, NULL);
        unit_vector_push(&module->units, unit_scan(root));
    }
    return module->units.items[index];
}

bool module_function(struct module *module, uint64_t address, Dwarf_Die *out)
{
    open_dwarf(module);
    address -= module->loaded->bias;
    const struct indexed_range *found = range_index_find(&module->code, address);
    if (!found)
        return false;
    const struct unit *unit = module_unit(module, &module->roots.items[found->value]);
    found = range_index_find(&unit->code, address);
    if (found)
        *out = unit->functions.items[found->value];
    return found;
}

static int compare_variables(const void *left, const void *right)
{
    const struct static_variable *a = left, *b = right;
    if (a->is_thread_local != b->is_thread_local)
        return a->is_thread_local - b->is_thread_local;
    return compare_u64(a->address, b->address);
}

/* Units repeat the definitions of their headers, but two C files may each have a `struct node`. */
static bool are_alike(Dwarf_Die a, Dwarf_Die b)
{
    if (dwarf_bytesize(&a) != dwarf_bytesize(&b))
        return false;
    if (die_dialect(&a, DIALECT_C) != DIALECT_C)
        return true;
    bool has_a = !dwarf_child(&a, &a), has_b = !dwarf_child(&b, &b);
    for (; has_a && has_b; has_a = !dwarf_siblingof(&a, &a), has_b = !dwarf_siblingof(&b, &b)) {
        const char *name_a = dwarf_diename(&a), *name_b = dwarf_diename(&b);
        if (name_a != name_b && (!name_a || !name_b || strcmp(name_a, name_b) != 0))
            return false;
    }
    return has_a == has_b;
}

static void add_definition(struct module *module, const struct definition *definition)
{
    struct definition_vector *all = &module->definitions;
    uint32_t index = map_intern(&module->definition_by_key, definition->key, 0, all->count);
    if (index == all->count)
        definition_vector_push(all, *definition);
    else if (all->items[index].key && !are_alike(all->items[index].die, definition->die))
        all->items[index].key = 0;
}

/* The linker leaves a thread-local variable that it has discarded at offset 0. */
static bool is_discarded(struct module *module, struct static_variable *variable)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(&variable->die, DW_AT_linkage_name, &attribute))
            ?: dwarf_diename(&variable->die);
    if (!variable->is_thread_local || variable->address || !name)
        return false;
    struct module_files files = files_of(module);
    struct elf_symbols symbols = elf_file_symbols(files.debug ?: files.module, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type == STT_TLS && !symbol.address && symbol.size_bytes &&
            strstr(symbol.name, name))
            return false;
    }
    return symbols.count > 0;
}

void module_index(struct module *module)
{
    if (module->has_index)
        return;
    module->has_index = true;
    open_dwarf(module);
    VECTOR_EACH (root, &module->roots) {
        struct unit *unit = module_unit(module, root);
        VECTOR_EACH (variable, &unit->variables)
            if (!is_discarded(module, variable))
                static_variable_vector_push(&module->variables, *variable);
        VECTOR_EACH (definition, &unit->definitions)
            add_definition(module, definition);
    }
    VECTOR_SORT(&module->variables, compare_variables);
}

size_t module_variable_after(struct module *module, uint64_t address)
{
    module_index(module);
    struct static_variable key = {.address = address - module->loaded->bias};
    size_t low = 0, high = module->variables.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_variables(&module->variables.items[middle], &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct definition *module_definition(struct module *module, uint64_t key)
{
    module_index(module);
    uint32_t index = map_find(&module->definition_by_key, key, 0);
    return index == NO_INDEX ? NULL : &module->definitions.items[index];
}

bool module_parent(struct module *module, Dwarf_Die *die, Dwarf_Die *out)
{
    Dwarf_Die declaration = die_declaration(*die);
    return unit_parent(module_unit(module, &declaration), &declaration, out);
}

static void append_name(struct module *module, Dwarf_Die *die, unsigned depth, struct buffer *out)
{
    Dwarf_Die parent;
    if (depth < DEEPEST_NESTING && module_parent(module, die, &parent) &&
        (dwarf_diename(&parent) || dwarf_tag(&parent) != DW_TAG_subprogram)) {
        append_name(module, &parent, depth + 1, out);
        buffer_format(out, "::");
    }
    const char *name = dwarf_diename(die);
    if (!name)
        name = dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)" : "(anonymous)";
    buffer_format(out, "%s", name);
}

void module_qualified_name(struct module *module, Dwarf_Die *die, struct buffer *out)
{
    append_name(module, die, 0, out);
}
