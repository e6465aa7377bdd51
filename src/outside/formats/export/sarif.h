/* SARIF 2.1.0: a result for each error, and for each stack whose blocks are lost. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

/** Files under the current folder get paths relative to it, as code scanning services want. */
void sarif_write(FILE *out, const struct recording *recording);
