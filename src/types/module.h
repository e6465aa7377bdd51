/* The symbols and DWARF of one loaded module. Each part is read when it is first asked for. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "names/symbol_table.h"
#include "names/symbolizer.h"
#include "target/modules.h"
#include "types/dwarf_open.h"
#include "types/unit.h"

DEFINE_VECTOR(unit_vector, struct unit *)

struct module {
    const struct target_module *loaded;
    struct symbolizer *symbolizer; /* or NULL */
    const struct debug_search *search;

    bool has_symbols, has_dwarf, has_index;
    struct elf_file *supplement; /* or NULL */
    struct symbol_table symbols;

    struct opened_dwarf main, shared; /* the second is what dwz took out */
    struct die_vector roots;          /* of all units */
    struct range_index code;          /* its values index the roots */
    enum dialect dialect;             /* for units that do not say */
    struct unit_vector units;         /* those scanned so far */
    struct map unit_by_cu;

    struct static_variable_vector variables; /* by address, the thread-local ones last */
    struct definition_vector definitions;    /* a key of 0 marks a name that is not unique */
    struct map definition_by_key;
};

void module_deinit(struct module *module);

/** The symbol that covers a runtime address, or NULL. @extent gets its runtime addresses. */
const char *module_symbol(struct module *module, uint64_t address, struct range *extent);

/** The function whose code covers a runtime address. */
bool module_function(struct module *module, uint64_t address, Dwarf_Die *out);

/** Fills `variables` and `definitions`, for which every unit is scanned. */
void module_index(struct module *module);

/** The first of the variables that are not thread-local and start after a runtime address. */
size_t module_variable_after(struct module *module, uint64_t address);

/** The definition whose name has @key, or NULL. */
const struct definition *module_definition(struct module *module, uint64_t key);

struct unit *module_unit(struct module *module, Dwarf_Die *die);

/** The namespace, aggregate or function in which @die is declared. */
bool module_parent(struct module *module, Dwarf_Die *die, Dwarf_Die *out);

/** Appends "outer::inner::name". */
void module_qualified_name(struct module *module, Dwarf_Die *die, struct buffer *out);
