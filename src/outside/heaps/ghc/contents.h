/* Hashes of byte arrays and Strings, by which duplicates are found without keeping their data. */
#pragma once

#include "heaps/ghc/ghc.h"
#include "heaps/ghc/mark.h"
#include "heaps/join.h"

/** Fills the snapshot's `contents`. Its types are named. */
void ghc_add_contents(const struct join *join, const struct ghc_marks *marks,
                      struct ghc_reader *reader, const struct ghc_naming *naming);
