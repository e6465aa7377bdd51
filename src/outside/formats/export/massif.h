/* The heap over time, as Massif writes it for ms_print and massif-visualizer. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

void massif_write(FILE *out, const struct recording *recording);
