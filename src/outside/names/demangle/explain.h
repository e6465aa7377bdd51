/* Says in words what a name that a compiler made stands for. */
#pragma once

#include "base/buffer.h"

/** Appends lines, each ending in a newline, on the language of @symbol and on each part of it that
 *  the programmer did not write. Nothing for a plain C name. */
void explain_symbol_name(const char *symbol, bool in_haskell, struct buffer *out);
