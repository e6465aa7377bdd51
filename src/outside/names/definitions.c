#include "names/definitions.h"

#include <string.h>

#include "names/demangle/demangle.h"

/* A symbol, and what its table says of it. */
struct listed_symbol {
    struct elf_symbol entry;
    const char *source; /* of a local symbol, or NULL */
    bool exported;
};

/* One search of one module. */
struct query {
    struct definitions *found;
    struct space_module *module;
    const char *name;
    struct map by_address;
    struct buffer decoded;
};

typedef void symbol_visitor(struct query *query, const struct listed_symbol *symbol);

static void visit_table(struct query *query, const struct elf_file *file, uint32_t type,
                        symbol_visitor *visit)
{
    struct elf_symbols symbols = elf_file_symbols(file, type);
    const char *source = NULL;
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol entry = elf_symbols_get(&symbols, i);
        bool local = entry.binding == STB_LOCAL;
        if (entry.type == STT_FILE)
            source = entry.name[0] ? entry.name : NULL;
        else if (entry.name[0] && entry.section != SHN_UNDEF && entry.type != STT_SECTION)
            visit(query, &(struct listed_symbol){entry, local ? source : NULL,
                                                 type == SHT_DYNSYM && !local});
    }
}

static void visit_symbols(struct query *query, symbol_visitor *visit)
{
    struct module_files files = symbolizer_files(query->module->symbolizer);
    const struct elf_file *each[] = {files.module, files.debug, files.embedded};
    visit_table(query, files.module, SHT_DYNSYM, visit);
    for (size_t i = 0; i < ARRAY_COUNT(each); i++)
        if (each[i])
            visit_table(query, each[i], SHT_SYMTAB, visit);
}

/* Whether @decoded is the name, but for a return type, template arguments and parameters. */
static bool is_called(const struct query *query, const char *decoded)
{
    const char *name = query->name;
    size_t length = strlen(name);
    for (const char *at = decoded; length && (at = strstr(at, name)); at++) {
        bool follows_type = at > decoded && at[-1] == ' ' && at[length] == '<' &&
                            !memchr(decoded, '(', at - decoded) &&
                            !memchr(decoded, ',', at - decoded);
        bool follows_path = query->found->any_path && at > decoded && strchr(":.", at[-1]);
        const char *rest = at + length;
        for (size_t depth = 0; *rest == '<' || *rest == '[' || (depth && *rest); rest++)
            depth += (*rest == '<' || *rest == '[') - (*rest == '>' || *rest == ']');
        if ((at == decoded || follows_type || follows_path) &&
            (!*rest || (*rest == '(' && !strstr(rest, ")::"))))
            return true;
    }
    return false;
}

static bool matches(struct query *query, const char *symbol)
{
    size_t length = strlen(query->name);
    if (strncmp(symbol, query->name, length) == 0 &&
        (!symbol[length] || symbol[length] == '@' || demangle_split(symbol).stem.length == length))
        return true;
    query->decoded.count = 0;
    return demangle_name(symbol, true, &query->decoded) &&
           is_called(query, buffer_text(&query->decoded));
}

static const char *kind_of(uint8_t type)
{
    static const char *const kinds[STT_HIPROC + 1] = {[STT_FUNC] = "function",
                                                      [STT_GNU_IFUNC] = "indirect function",
                                                      [STT_OBJECT] = "variable",
                                                      [STT_TLS] = "thread-local variable"};
    return kinds[type] ?: "label";
}

static const char *binding_of(uint8_t binding)
{
    return binding == STB_LOCAL        ? "local"
           : binding == STB_WEAK       ? "weak"
           : binding == STB_GNU_UNIQUE ? "unique"
                                       : "global";
}

static void add_if_matching(struct query *query, const struct listed_symbol *symbol)
{
    const struct elf_symbol *entry = &symbol->entry;
    if (!matches(query, entry->name))
        return;
    struct symbol_definition_vector *list = &query->found->list;
    uint32_t index = map_intern(&query->by_address, entry->address, 0, list->count);
    if (index < list->count) {
        /* Only the static table spells out the version. */
        struct symbol_definition *known = &list->items[index];
        const char *version = strchr(entry->name, '@');
        if (version && !strchr(known->symbol, '@'))
            known->symbol = entry->name;
        known->superseded &= !symbol->exported || entry->superseded;
        return;
    }
    struct symbol_definition definition = {
        .module = query->module,
        .name = symbolizer_decode(query->module->symbolizer, entry->name) ?: entry->name,
        .symbol = entry->name,
        .address = entry->address,
        .size_bytes = entry->size_bytes,
        .kind = kind_of(entry->type),
        .binding = binding_of(entry->binding),
        .exported = symbol->exported,
        .thread_local = entry->type == STT_TLS,
        .superseded = entry->superseded,
        .file = symbol->source,
    };
    symbol_definition_vector_push(list, definition);
}

static void add_from_map(struct query *query, const struct link_map *map)
{
    VECTOR_EACH (symbol, &map->symbols.list) {
        uint64_t address = symbol->range.start;
        if (!is_called(query, symbol->name))
            continue;
        const struct link_item *section = link_items_find(&map->sections, address);
        struct symbol_definition definition = {
            .module = query->module,
            .name = symbol->name,
            .symbol = symbol->name,
            .address = address,
            .size_bytes = symbol->exact ? symbol->range.end - address : 0,
            .kind = section && link_map_is_code(section->name) ? "function" : "variable",
            .file = symbol->object,
        };
        symbol_definition_vector_intern(&query->found->list, &query->by_address, address, 0,
                                        definition);
    }
}

static void query_deinit(struct query *query)
{
    map_deinit(&query->by_address);
    buffer_deinit(&query->decoded);
}

void definitions_find(struct definitions *found, struct space_module *module, const char *name)
{
    SCOPED(query_deinit) struct query query = {.found = found, .module = module, .name = name};
    if (module->symbolizer)
        visit_symbols(&query, add_if_matching);
    if (module->map)
        add_from_map(&query, module->map);
}

static void add_if_alias(struct query *query, const struct listed_symbol *symbol)
{
    const struct elf_symbol *entry = &symbol->entry;
    uint32_t index = map_find(&query->by_address, entry->address, 0);
    if (index == NO_INDEX)
        return;
    struct symbol_definition *definition = &query->found->list.items[index];
    const char *name = symbolizer_decode(query->module->symbolizer, entry->name);
    if (!name || strcmp(name, definition->name) == 0 ||
        strcmp(kind_of(entry->type), definition->kind) != 0)
        return;
    if (!VECTOR_ANY(alias, &definition->aliases, *alias == name))
        text_vector_push(&definition->aliases, name);
}

/* Completes the definitions of the module that the one at @first is in. Returns where they end. */
static size_t complete_module(struct definitions *found, size_t first)
{
    struct space_module *module = found->list.items[first].module;
    SCOPED(query_deinit) struct query query = {.found = found, .module = module};
    size_t end = first;
    for (; end < found->list.count && found->list.items[end].module == module; end++) {
        struct symbol_definition *definition = &found->list.items[end];
        map_intern(&query.by_address, definition->address, 0, end);
        if (!module->symbolizer || definition->thread_local)
            continue;
        struct code_place code = symbolizer_lookup(module->symbolizer, definition->address);
        const struct source_frame *frame = &code.frames[code.frame_count - 1];
        const char *file = frame->declared_file ?: frame->file;
        if (file) {
            definition->file = file;
            definition->line = frame->declared_file ? frame->declared_line : frame->line;
        }
    }
    if (module->symbolizer)
        visit_symbols(&query, add_if_alias);
    return end;
}

PRINTF_LIKE(3, 4)
static void add_reason(struct definitions *found, struct symbol_definition *definition,
                       const char *format, ...)
{
    AUTO(free) char *text = FORMAT_ARGUMENTS(format);
    text_vector_push(&definition->reasons, strings_keep(&found->text, text, strlen(text)));
}

static bool has_binding(const struct symbol_definition *definition, const char *binding)
{
    return definition->binding && strcmp(definition->binding, binding) == 0;
}

static void explain_symbol(struct definitions *found, struct symbol_definition *definition)
{
    struct text_span clones = demangle_split(definition->symbol).clones;
    size_t length;
    if (clones.length)
        add_reason(found, definition, "%.*s: %s", (int)clones.length, clones.start,
                   demangle_clone_meaning(clones, &length));
    else if (has_binding(definition, "local"))
        add_reason(found, definition, "static or hidden: others may use the same name");
    if (has_binding(definition, "weak"))
        add_reason(found, definition, "weak: it gives way to a strong definition when linking");
    if (definition->superseded)
        add_reason(found, definition, "an old version, for programs that were linked against it");
    if (strcmp(definition->kind, kind_of(STT_GNU_IFUNC)) == 0)
        add_reason(found, definition, "the address is that of a resolver, which picks the code");
}

static void explain_rivals(struct definitions *found, struct symbol_definition *definition)
{
    bool overloaded = false;
    VECTOR_EACH (other, &found->list) {
        bool same_name = strcmp(other->name, definition->name) == 0;
        overloaded |= !same_name;
        if (same_name && other->module != definition->module && other->exported &&
            definition->exported && !other->superseded && !definition->superseded) {
            add_reason(
                found, definition,
                "another library: %s exports it too, and the first one loaded gets the calls",
                other->module->path);
            break;
        }
    }
    if (overloaded)
        add_reason(found, definition,
                   "an overload, an instance of a template, or in another scope");
}

void definitions_explain(struct definitions *found)
{
    for (size_t first = 0; first < found->list.count;)
        first = complete_module(found, first);
    VECTOR_EACH (definition, &found->list) {
        explain_symbol(found, definition);
        explain_rivals(found, definition);
    }
}

void definitions_deinit(struct definitions *found)
{
    VECTOR_EACH (definition, &found->list) {
        text_vector_deinit(&definition->aliases);
        text_vector_deinit(&definition->reasons);
    }
    symbol_definition_vector_deinit(&found->list);
    strings_deinit(&found->text);
}

bool definitions_locate(struct space_module *module, const char *name, uint64_t *address)
{
    SCOPED(definitions_deinit) struct definitions found = {0};
    definitions_find(&found, module, name);
    size_t count = 0;
    int best = 0;
    VECTOR_EACH (definition, &found.list) {
        bool is_copy = demangle_split(definition->symbol).clones.length;
        int rank = is_copy ? 0 : !definition->exported ? 1 : definition->superseded ? 2 : 3;
        if (rank > best)
            best = rank, count = 0;
        if (rank == best)
            *address = definition->address, count++;
    }
    return count == 1;
}
