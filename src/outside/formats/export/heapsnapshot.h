/* A snapshot as the Memory panel of Chromium's DevTools reads it. */
#pragma once

#include <stdio.h>

#include "analysis/graph/inspection.h"

/** Under the format's one root is a node of no size for each holder, and one for what is lost.
 *  The snapshot has its labels, and FIELD_LEAK is prepared. */
void heapsnapshot_write(FILE *out, const struct inspection *inspection);
