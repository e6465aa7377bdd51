/* dowse sym --annotate */
#pragma once

#include "sym/sym_sources.h"

/** Copies standard input to standard output, with names and lines in the frames that lack them.
 *  The modules that the log names are added to the sources. */
struct error *sym_annotate(struct sym_sources *sources);
