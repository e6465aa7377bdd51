#include "names/demangle/ghc_binding.h"

#include <ctype.h>
#include <string.h>

#include "names/demangle/demangle.h"

enum {
    /* GHC puts a function just after its parts. */
    NEAREST_SYMBOLS = 16,
    SHORT_JUMP = 0xeb,
    LONG_JUMP = 0xe9,
};

static bool jumps_to(const struct elf_file *file, uint64_t address, uint64_t target)
{
    const struct elf_section *section = elf_file_section_at(file, address);
    if (!section)
        return false;
    struct cursor code = bytes_cursor(section->stored, address - section->addresses.start);
    uint64_t opcode = cursor_fixed(&code, 1);
    if (opcode == SHORT_JUMP)
        return address + 2 + (int8_t)cursor_fixed(&code, 1) == target;
    return opcode == LONG_JUMP && address + 5 + (int32_t)cursor_fixed(&code, 4) == target;
}

static const char *unnumbered(const struct symbol_table *table, const struct elf_file *file,
                              const struct indexed_range *entry)
{
    const char *symbol = table->symbols.items[entry->value].name, *suffix = strrchr(symbol, '_');
    size_t stem = suffix - symbol;
    while (stem && isdigit((unsigned char)symbol[stem - 1]))
        stem--;
    const struct indexed_range *end = table->by_address.items + table->by_address.count;
    for (const struct indexed_range *next = entry + 1; next < end && next < entry + NEAREST_SYMBOLS;
         next++) {
        const char *other = table->symbols.items[next->value].name;
        if (strncmp(other, symbol, stem) == 0 && strcmp(other + stem, suffix) == 0 &&
            jumps_to(file, next->range.start, entry->range.start))
            return other;
    }
    return symbol;
}

const char *ghc_binding_name(const struct symbol_table *table, const struct elf_file *file,
                             const struct indexed_range *entry, struct strings *texts)
{
    struct ghc_symbol parts;
    if (!ghc_symbol_parse(demangle_split(unnumbered(table, file, entry)).stem, true, &parts))
        return strings_keep(texts, "", 0);
    static const char worker[] = "zdw";
    if (parts.name.length > strlen(worker) && starts_with(parts.name.start, worker))
        parts.name = (struct text_span){parts.name.start + strlen(worker),
                                        parts.name.length - strlen(worker)};
    SCOPED(buffer_deinit) struct buffer name = {0};
    ghc_symbol_format(&parts, &name);
    return strings_keep(texts, name.items, name.count);
}
