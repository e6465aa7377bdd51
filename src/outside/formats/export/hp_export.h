/* Writes GHC's .hp format, which hp2ps and hp2pretty draw. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

/** The recording's series, in bands by @key. Without a series, its heap over time as one band. */
void hp_export_write(FILE *out, const struct recording *recording, enum band_key key);
