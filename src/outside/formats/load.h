/* Opens any file that a reading command takes. */
#pragma once

#include "recording/recording.h"

/** As recording_load, but also reads a heap profile of GHC's, from a .hp file or an eventlog, told
 *  by its contents. That gives a recording with `series.is_ghc_profile`, at least one census and no
 *  sites. If it was cut short, the whole samples are kept and a warning says where it ends. */
struct error *load_recording_or_profile(const char *path, struct recording **out);
