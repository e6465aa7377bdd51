#include "types/dwarf/module.h"

#include "names/elf/debug_files.h"

enum {
    MOST_DESCRIPTIONS = 256 /* that are kept of one address */
};

static struct elf_file *dwarf_file_of(struct typed_module *module)
{
    if (!module->symbolizer)
        return NULL;
    struct module_files files = symbolizer_files(module->symbolizer);
    return (struct elf_file *)(files.debug ?: files.module);
}

static bool has_units(const struct elf_file *file)
{
    return file && elf_file_section(file, ".debug_info");
}

static struct error *open_supplement(struct typed_module *module, struct elf_file *file)
{
    const char *name = debug_files_supplement_name(file);
    if (!name)
        return NULL;
    struct debug_finder finder = {.search = module->search, .module_path = module->loaded->path};
    module->supplement = debug_files_find_supplement(&finder, file);
    buffer_deinit(&finder.refusals);
    if (!module->supplement)
        return error_new("its DWARF needs %s, which was not found", name);
    struct error *error = dwarf_open(module->supplement, &module->shared);
    if (!error)
        dwarf_setalt(module->main.dwarf, module->shared.dwarf);
    return error_context(error, "%s", name);
}

/* False if libdw gave up before the last unit. */
static bool list_units(struct typed_module *module, Dwarf *dwarf)
{
    Dwarf_Die root, split;
    uint8_t kind;
    for (Dwarf_CU *cu = NULL;;) {
        int status = dwarf_get_units(dwarf, cu, &cu, NULL, &kind, &root, &split);
        if (status)
            return status > 0;
        bool is_split = kind == DW_UT_skeleton && split.addr;
        if (!root.addr)
            continue;
        die_index_code(&root, &module->code,
                       die_vector_push(&module->roots, is_split ? split : root));
        if (die_dialect(&root, DIALECT_C) == DIALECT_CXX)
            module->dialect = DIALECT_CXX;
    }
}

static struct error *read_dwarf(struct typed_module *module, struct elf_file *file)
{
    struct error *error = dwarf_open(file, &module->main) ?: open_supplement(module, file);
    if (error)
        return error;
    if (!list_units(module, module->main.dwarf) ||
        (has_units(module->supplement) && !list_units(module, module->shared.dwarf)))
        error = error_new("libdw cannot read all of it: %s", dwarf_errmsg(-1));
    range_index_sort(&module->code);
    return error;
}

static void open_dwarf(struct typed_module *module)
{
    if (module->has_dwarf)
        return;
    module->has_dwarf = true;
    struct elf_file *file = dwarf_file_of(module);
    AUTO(error_destroy) struct error *error = has_units(file) ? read_dwarf(module, file) : NULL;
    if (error && module->failures)
        buffer_format(module->failures, "; %s: %s", module->loaded->path, error->message);
}

void module_deinit(struct typed_module *module)
{
    VECTOR_EACH (unit, &module->units)
        unit_destroy(*unit);
    unit_vector_deinit(&module->units);
    map_deinit(&module->unit_by_cu);
    map_deinit(&module->definition_by_key);
    type_definition_vector_deinit(&module->definitions);
    static_variable_vector_deinit(&module->variables);
    static_variable_vector_deinit(&module->thread_locals);
    map_deinit(&module->variable_by_address);
    mention_vector_deinit(&module->mentions);
    die_vector_deinit(&module->roots);
    range_index_deinit(&module->code);
    symbol_table_deinit(&module->symbols);
    dwarf_close(&module->main);
    dwarf_close(&module->shared);
    elf_file_destroy(module->supplement);
}

const char *module_symbol(struct typed_module *module, uint64_t address, struct range *extent)
{
    if (!module->has_symbols && module->symbolizer) {
        module->has_symbols = true;
        symbol_table_add(&module->symbols, symbolizer_files(module->symbolizer).debug);
        symbol_table_add(&module->symbols, symbolizer_file(module->symbolizer));
        symbol_table_sort(&module->symbols);
    }
    uint64_t bias = module->loaded->bias;
    const struct indexed_range *found = symbol_table_find(&module->symbols, address - bias, NULL);
    if (!found)
        return NULL;
    *extent = (struct range){found->range.start + bias, found->range.end + bias};
    return module->symbols.symbols.items[found->value].name;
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

static void add_definition(struct typed_module *module, const struct type_definition *definition)
{
    struct type_definition *known = type_definition_vector_intern(
        &module->definitions, &module->definition_by_key, definition->key, 0, *definition);
    if (known->key && known->die.addr != definition->die.addr &&
        !are_alike(known->die, definition->die))
        known->key = 0;
}

/* The symbol at the start of the thread-local block: "" if there is none, NULL if unknown. */
static const char *first_thread_local(struct typed_module *module)
{
    if (module->first_thread_local)
        return module->first_thread_local;
    struct elf_symbols symbols = elf_file_symbols(dwarf_file_of(module), SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type == STT_TLS && !symbol.address && symbol.size_bytes)
            return module->first_thread_local = symbol.name;
    }
    return module->first_thread_local = symbols.count ? "" : NULL;
}

/* The linker leaves a thread-local variable that it has discarded at offset 0. */
static bool is_discarded(struct typed_module *module, struct static_variable *variable)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(&variable->die, DW_AT_linkage_name, &attribute))
            ?: dwarf_diename(&variable->die);
    const char *first = variable->address ? NULL : first_thread_local(module);
    return name && first && !strstr(first, name);
}

static void add_variable(struct typed_module *module, struct static_variable *variable)
{
    if (variable->is_thread_local) {
        if (!is_discarded(module, variable))
            static_variable_vector_push(&module->thread_locals, *variable);
        return;
    }
    uint32_t index = static_variable_vector_push(&module->variables, *variable);
    for (uint32_t nth = 0; nth < MOST_DESCRIPTIONS; nth++)
        if (map_intern(&module->variable_by_address, variable->address, nth, index) == index)
            break;
}

struct unit *module_unit(struct typed_module *module, Dwarf_Die *die)
{
    uint32_t index = map_intern(&module->unit_by_cu, (uintptr_t)die->cu, 0, module->units.count);
    if (index == module->units.count) {
        Dwarf_Die root = *die;
        dwarf_diecu(die, &root, NULL, NULL);
        struct unit *unit = unit_scan(root);
        unit_vector_push(&module->units, unit);
        VECTOR_EACH (variable, &unit->variables)
            add_variable(module, variable);
        VECTOR_EACH (definition, &unit->definitions)
            add_definition(module, definition);
    }
    return module->units.items[index];
}

bool module_function(struct typed_module *module, uint64_t address, Dwarf_Die *out)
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

static int compare_mentions(const void *left, const void *right)
{
    const struct mention *a = left, *b = right;
    return compare_u64(a->address, b->address) ?: compare_u64(b->unit, a->unit);
}

/* The addresses at which a variable may be. */
static struct range data_of(const struct elf_file *file)
{
    struct range data = elf_file_extent(file);
    data.start = data.end;
    VECTOR_EACH (section, &file->sections)
        if (section->flags & SHF_ALLOC &&
            (section->flags & SHF_WRITE || starts_with(section->name, ".rodata")))
            data.start = min_u64(data.start, section->addresses.start);
    return data;
}

/* A split unit keeps its addresses elsewhere, so it is read at once. */
static void find_mentions(struct typed_module *module)
{
    module->has_mentions = true;
    open_dwarf(module);
    if (!module->roots.count)
        return;
    struct elf_file *file = dwarf_file_of(module);
    struct bytes table = elf_file_contents(file, elf_file_section(file, ".debug_addr"));
    struct range data = data_of(file);
    for (uint32_t i = 0; i < module->roots.count; i++) {
        Dwarf_Die *root = &module->roots.items[i];
        Dwarf *dwarf = dwarf_cu_getdwarf(root->cu);
        if (dwarf == module->main.dwarf || dwarf == module->shared.dwarf) {
            mentions_find(root, i, table, data, &module->mentions);
            continue;
        }
        const struct unit *unit = module_unit(module, root);
        VECTOR_EACH (variable, &unit->variables)
            mention_vector_push(&module->mentions, (struct mention){variable->address, i});
    }
    VECTOR_SORT(&module->mentions, compare_mentions);
}

/* How many mentions are at or before an address in the file. */
static size_t count_mentions(struct typed_module *module, uint64_t address)
{
    if (!module->has_mentions)
        find_mentions(module);
    return LOWER_BOUND(i, module->mentions.count, module->mentions.items[i].address <= address);
}

bool module_variable_before(struct typed_module *module, uint64_t address, Dwarf_Die *out)
{
    for (size_t i = count_mentions(module, address - module->loaded->bias); i > 0; i--) {
        struct mention mention = module->mentions.items[i - 1];
        module_unit(module, &module->roots.items[mention.unit]);
        uint32_t index = map_find(&module->variable_by_address, mention.address, 0);
        if (index != NO_INDEX) {
            *out = module->variables.items[index].die;
            return true;
        }
    }
    return false;
}

void module_variables_at(struct typed_module *module, uint64_t address, struct die_vector *out)
{
    address -= module->loaded->bias;
    for (size_t i = count_mentions(module, address);
         i > 0 && module->mentions.items[i - 1].address == address; i--)
        module_unit(module, &module->roots.items[module->mentions.items[i - 1].unit]);
    for (uint32_t nth = 0, index;
         (index = map_find(&module->variable_by_address, address, nth)) != NO_INDEX; nth++)
        die_vector_push(out, module->variables.items[index].die);
}

const struct die_vector *module_roots(struct typed_module *module)
{
    open_dwarf(module);
    return &module->roots;
}

void module_find_thread_locals(struct typed_module *module)
{
    if (module->has_thread_locals)
        return;
    module->has_thread_locals = true;
    open_dwarf(module);
    VECTOR_EACH (root, &module->roots)
        if (dwarf_cu_getdwarf(root->cu) != module->main.dwarf || mentions_thread_local(root))
            module_unit(module, root);
}

void module_find_c_definitions(struct typed_module *module)
{
    open_dwarf(module);
    VECTOR_EACH (root, &module->roots)
        if (die_dialect(root, module->dialect) == DIALECT_C)
            module_unit(module, root);
}

const struct type_definition *module_definition(struct typed_module *module, uint64_t key,
                                                bool is_unique)
{
    open_dwarf(module);
    while (module->roots_searched < module->roots.count &&
           !(is_unique && map_find(&module->definition_by_key, key, 0) != NO_INDEX))
        module_unit(module, &module->roots.items[module->roots_searched++]);
    uint32_t index = map_find(&module->definition_by_key, key, 0);
    return index == NO_INDEX ? NULL : &module->definitions.items[index];
}

bool module_parent(struct typed_module *module, Dwarf_Die *die, Dwarf_Die *out)
{
    Dwarf_Die declaration = die_declaration(*die);
    return unit_parent(module_unit(module, &declaration), &declaration, out);
}

static void append_name(struct typed_module *module, Dwarf_Die *die, unsigned depth,
                        struct buffer *out)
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

void module_qualified_name(struct typed_module *module, Dwarf_Die *die, struct buffer *out)
{
    append_name(module, die, 0, out);
}
