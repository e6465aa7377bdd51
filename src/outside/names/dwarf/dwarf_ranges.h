/* The addresses that a DWARF entry covers. */
#pragma once

#include "names/dwarf/dwarf_unit.h"

#define ADDRESS_FIELDS (1U << FIELD_HIGH_PC | 1U << FIELD_RANGES)

/** Replaces the contents of @out with the entry's ranges, in the order that it lists them. Those
 *  that start outside the code of @module are left out: the linker discarded what they describe. */
void dwarf_ranges_read(const struct dwarf_unit *unit, const struct dwarf_entry *entry,
                       const struct elf_file *module, struct range_vector *out);
