/* What one pass over a DWARF unit finds: the scopes that libdw cannot climb, and the functions,
 * static variables and struct definitions that it cannot look up. */
#pragma once

#include "base/vector.h"
#include "names/range_index.h"
#include "types/dwarf/die.h"

enum dialect {
    DIALECT_C,
    DIALECT_CXX,
    DIALECT_RUST
};

/** A namespace, aggregate or function, by the bytes that it and its children take. */
struct unit_scope {
    void *start;
    uint32_t bytes;
    uint32_t parent; /* or NO_INDEX */
};

struct type_definition {
    Dwarf_Die die; /* an aggregate, or in C the typedef that names one */
    uint64_t key;  /* see name_key */
};

/** A variable with static storage, once for each of its pieces. */
struct static_variable {
    Dwarf_Die die;
    uint64_t address; /* in the file, or in the module's thread-local block */
    bool is_thread_local;
};

DEFINE_VECTOR(unit_scope_vector, struct unit_scope)
DEFINE_VECTOR(die_vector, Dwarf_Die)
DEFINE_VECTOR(type_definition_vector, struct type_definition)
DEFINE_VECTOR(static_variable_vector, struct static_variable)

struct unit {
    Dwarf_Die root;
    bool is_c;
    struct unit_scope_vector scopes; /* by start */
    struct die_vector functions;
    struct range_index code; /* its values index the functions */
    struct type_definition_vector definitions;
    struct static_variable_vector variables;
};

struct unit *unit_scan(Dwarf_Die root);
void unit_destroy(struct unit *unit);

/** The scope around @die, which is in @unit. False at the top. */
bool unit_parent(const struct unit *unit, const Dwarf_Die *die, Dwarf_Die *out);

/** A unit that does not say, as those that dwz makes, is of the dialect @otherwise. */
enum dialect die_dialect(Dwarf_Die *die, enum dialect otherwise);

/** Adds @value for each range of code that @die covers. */
void die_index_code(Dwarf_Die *die, struct range_index *index, uint32_t value);

/** A hash of a type's name within the scope whose key is @scope, or 0. It is the same for the
 *  spellings of gcc, clang and the demangler: `long unsigned int` and `unsigned long`. */
uint64_t name_key(uint64_t scope, const char *name);
