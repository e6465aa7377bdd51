/* Callgrind's profile format, for callgrind_annotate and KCachegrind. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

/** The costs of all threads together, by instruction and line. */
void callgrind_write(FILE *out, const struct recording *recording);
