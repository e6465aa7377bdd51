/* The symbols of one module by address, from all its files: the module itself, its debug file and
 * its MiniDebugInfo. A symbol covers only the bytes that its size claims. A zeroed table is empty.
 */
#pragma once

#include "names/elf/elf_file.h"
#include "names/range_index.h"

struct symbol {
    const char *name; /* as in the file, so it may end in @VERSION */
    uint8_t type, binding;
    bool sized;      /* a label without a size covers one byte */
    bool superseded; /* an old version, kept for programs linked long ago */
};

DEFINE_VECTOR(symbol_vector, struct symbol)

struct symbol_table {
    struct symbol_vector symbols;
    struct range_index by_address; /* its values index the symbols */
    bool has_static_symbols;       /* some file had a .symtab */
};

/** Adds the symbols of @file, which may be NULL and must outlive the table. */
void symbol_table_add(struct symbol_table *table, const struct elf_file *file);

/** Call after the last symbol_table_add. */
void symbol_table_sort(struct symbol_table *table);

/** The symbol that covers @address, or NULL. Among aliases it picks the one that a programmer
 *  calls (strdup, not __GI___strdup), or @preferred, which may be NULL, if that is as good. */
const struct indexed_range *symbol_table_find(const struct symbol_table *table, uint64_t address,
                                              const char *preferred);

void symbol_table_deinit(struct symbol_table *table);
