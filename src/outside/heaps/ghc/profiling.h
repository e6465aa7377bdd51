/* What the header of each closure says in a program built with -prof. */
#pragma once

#include "base/strings.h"
#include "heaps/ghc/memory.h"
#include "heaps/join.h"

/** Gives the joined closures their cost centres, and their eras or uses if the run records those.
 */
void ghc_add_profile(const struct join *join, struct ghc_memory *memory, struct strings *strings);
