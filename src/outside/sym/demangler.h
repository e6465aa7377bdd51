/* The work of `dowse demangle`. */
#pragma once

#include "base/error.h"

/** Prints each of @names decoded. They end with NULL, and without any it copies standard input. */
struct error *demangler_serve(char *const *names, bool explains, bool in_haskell);
