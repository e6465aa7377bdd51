/* The symbols and DWARF of one loaded module. Each part is read when it is first asked for. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "names/elf/symbol_table.h"
#include "names/symbolizer.h"
#include "target/modules.h"
#include "types/dwarf/dwarf_open.h"
#include "types/dwarf/mentions.h"
#include "types/dwarf/unit.h"

DEFINE_VECTOR(unit_vector, struct unit *)

struct typed_module {
    const struct target_module *loaded;
    struct symbolizer *symbolizer; /* or NULL */
    const struct debug_search *search;
    struct buffer *failures; /* as in `struct types_input` */

    bool has_symbols, has_dwarf, has_mentions, has_thread_locals;
    struct elf_file *supplement; /* or NULL */
    struct symbol_table symbols;
    const char *first_thread_local; /* NULL until it is looked up */

    struct opened_dwarf main, shared; /* the second is what dwz took out */
    struct die_vector roots;          /* of all units */
    struct range_index code;          /* its values index the roots */
    enum dialect dialect;             /* for units that do not say */
    struct unit_vector units;         /* those scanned so far */
    struct map unit_by_cu;
    struct mention_vector mentions; /* by address */

    /* What those units have. */
    struct static_variable_vector variables, thread_locals;
    struct map variable_by_address;            /* the subkey counts those at one address */
    struct type_definition_vector definitions; /* a key of 0 marks a name that is not unique */
    struct map definition_by_key;
    size_t roots_searched; /* for a definition */
};

void module_deinit(struct typed_module *module);

/** The symbol that covers a runtime address, or NULL. @extent gets its runtime addresses. */
const char *module_symbol(struct typed_module *module, uint64_t address, struct range *extent);

/** The function whose code covers a runtime address. */
bool module_function(struct typed_module *module, uint64_t address, Dwarf_Die *out);

/** The static variable, or piece of one, that starts last at or before a runtime address. */
bool module_variable_before(struct typed_module *module, uint64_t address, Dwarf_Die *out);

/** Appends every description of a variable that starts at a runtime address. */
void module_variables_at(struct typed_module *module, uint64_t address, struct die_vector *out);

/** The root of every unit. */
const struct die_vector *module_roots(struct typed_module *module);

/** Completes `thread_locals`. */
void module_find_thread_locals(struct typed_module *module);

/** Makes `definitions` complete for the units written in C. */
void module_find_c_definitions(struct typed_module *module);

/** The definition whose name has @key, or NULL. If the name @is_unique by the language's rules,
 *  the search ends at the first unit that has it. Valid until another unit is scanned. */
const struct type_definition *module_definition(struct typed_module *module, uint64_t key,
                                                bool is_unique);

struct unit *module_unit(struct typed_module *module, Dwarf_Die *die);

/** The namespace, aggregate or function in which @die is declared. */
bool module_parent(struct typed_module *module, Dwarf_Die *die, Dwarf_Die *out);

/** Appends "outer::inner::name". */
void module_qualified_name(struct typed_module *module, Dwarf_Die *die, struct buffer *out);
