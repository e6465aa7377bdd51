/* Reads the .hp file that a Haskell program writes under `+RTS -h`. */
#pragma once

#include "formats/ghc/ghc_profile.h"

/** Whether one of the first lines starts as such a file does. */
bool hp_recognises(struct bytes file);

/** A file that stops early is no error: see `cut`. An error names the line that makes no sense. */
struct error *hp_read(struct ghc_profile *profile, struct bytes file);
