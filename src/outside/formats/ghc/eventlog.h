/* Reads the heap profile in the eventlog that a Haskell program writes under `+RTS -h -l`. */
#pragma once

#include "formats/ghc/ghc_profile.h"

bool eventlog_recognises(struct bytes file);

/** A log that stops early, or is damaged after its header, is no error: see `cut`. */
struct error *eventlog_read(struct ghc_profile *profile, struct bytes file);
