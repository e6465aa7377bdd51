/* Names as a programmer writes them: without a standard library's inner namespaces and default
 * arguments. */
#pragma once

#include "types/type.h"

/** Appends the short form of a qualified name. */
void spell_name(const char *name, enum dialect dialect, struct buffer *out);

/** Appends "struct entry", "Tile *" or "Vec<u8>". */
void spell_type(struct type *type, struct buffer *out);

/** Appends "Tile[]", or in Rust "[Tile]". */
void spell_array(struct type *element, struct buffer *out);
