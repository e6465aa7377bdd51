/* Which units may describe the variable at an address. DWARF has no index for that, but a search
 * for the bytes of a location is many times quicker than reading the entries. It finds too much,
 * and never too little. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "types/dwarf/die.h"

struct mention {
    uint64_t address; /* in the file */
    uint32_t unit;
};

DEFINE_VECTOR(mention_vector, struct mention)

/** Appends the addresses within @wanted that the unit of @root may use. @address_table is
 *  .debug_addr. */
void mentions_find(Dwarf_Die *root, uint32_t unit, struct bytes address_table, struct range wanted,
                   struct mention_vector *out);

/** Whether the unit of @root may describe a thread-local variable. */
bool mentions_thread_local(Dwarf_Die *root);
