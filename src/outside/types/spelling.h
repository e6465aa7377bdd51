/* Names as a programmer writes them: without a standard library's inner namespaces and default
 * arguments. Each function returns the number of the name in @strings. */
#pragma once

#include "types/type.h"

/** The short form of a qualified name. */
uint32_t spell_name(const char *name, enum dialect dialect, struct strings *strings);

/** "struct entry", "Tile *" or "Vec<u8>". */
uint32_t spell_type(struct type *type, struct strings *strings);

/** "Tile[]", or in Rust "[Tile]". */
uint32_t spell_array(struct type *element, struct strings *strings);
