#include "names/elf/symbol_table.h"

#include <string.h>

static bool names_memory(const struct elf_file *file, const struct elf_symbol *symbol)
{
    if (symbol->section == SHN_UNDEF || symbol->section == SHN_ABS || symbol->type == STT_SECTION ||
        symbol->type == STT_FILE || symbol->type == STT_TLS)
        return false;
    if (symbol->section >= file->sections.count)
        return true;
    /* This leaves out the likes of _end, and the texts of link warnings. */
    const struct elf_section *section = &file->sections.items[symbol->section];
    return !section->name[0] ||
           ((section->flags & SHF_ALLOC) && range_contains(section->addresses, symbol->address));
}

static void add_symbols(struct symbol_table *table, const struct elf_file *file,
                        struct elf_symbols symbols)
{
    symbol_vector_reserve(&table->symbols, symbols.count);
    range_index_reserve(&table->by_address, symbols.count);
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol entry = elf_symbols_get(&symbols, i);
        if (!names_memory(file, &entry))
            continue;
        if (file->machine == EM_ARM && entry.type == STT_FUNC)
            entry.address &= ~UINT64_C(1); /* the mark of Thumb code */
        struct symbol symbol = {entry.name, entry.type, entry.binding, entry.size_bytes > 0,
                                entry.superseded};
        struct range range = {entry.address, entry.address + max_u64(entry.size_bytes, 1)};
        range_index_add(&table->by_address, range, symbol_vector_push(&table->symbols, symbol));
    }
}

void symbol_table_add(struct symbol_table *table, const struct elf_file *file)
{
    if (!file)
        return;
    struct elf_symbols symbols = elf_file_symbols(file, SHT_SYMTAB);
    table->has_static_symbols |= symbols.count > 0;
    add_symbols(table, file, symbols);
    add_symbols(table, file, elf_file_symbols(file, SHT_DYNSYM));
}

void symbol_table_sort(struct symbol_table *table)
{
    /* A label inside a sized symbol must not hide it, so labels are weighed against the rest. */
    range_index_sort(&table->by_address);
    size_t kept = 0;
    struct range sized = {0};
    VECTOR_EACH (entry, &table->by_address) {
        bool has_size = table->symbols.items[entry->value].sized;
        if (has_size && entry->range.end > sized.end)
            sized = entry->range;
        if (has_size || entry->range.start == sized.start || entry->range.start >= sized.end)
            table->by_address.items[kept++] = *entry;
    }
    if (kept < table->by_address.count) {
        table->by_address.count = kept;
        range_index_sort(&table->by_address);
    }
}

/* Lower is better. Each part outweighs all those after it. */
static uint64_t alias_cost(const struct symbol *symbol, const char *preferred)
{
    const char *name = symbol->name;
    size_t length = strcspn(name, "@");
    bool superseded = symbol->superseded || (name[length] && name[length + 1] != '@');
    bool mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
    size_t stem = preferred ? strlen(preferred) : 0;
    bool is_preferred =
        preferred && strncmp(name, preferred, stem) == 0 && strchr(".@", name[stem]);
    size_t underscores = mangled ? 0 : strspn(name, "_");
    uint64_t cost = !symbol->sized;
    cost = cost << 1 | !length;
    cost = cost << 3 | min_u64(underscores, 7);
    cost = cost << 1 | (underscores || !is_preferred);
    cost = cost << 1 | superseded;
    cost = cost << 2 | (symbol->binding == STB_LOCAL ? 2 : symbol->binding == STB_WEAK);
    return cost << 32 | (uint32_t)length;
}

const struct indexed_range *symbol_table_find(const struct symbol_table *table, uint64_t address,
                                              const char *preferred)
{
    const struct range_index *index = &table->by_address;
    const struct indexed_range *best = range_index_find(index, address);
    if (!best || !range_index_next(index, best, address))
        return best;
    uint64_t best_cost = UINT64_MAX;
    for (const struct indexed_range *alias = best; alias;
         alias = range_index_next(index, alias, address)) {
        uint64_t cost = alias_cost(&table->symbols.items[alias->value], preferred);
        if (cost < best_cost)
            best = alias, best_cost = cost;
    }
    return best;
}

void symbol_table_deinit(struct symbol_table *table)
{
    symbol_vector_deinit(&table->symbols);
    range_index_deinit(&table->by_address);
}
