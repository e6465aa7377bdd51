/* --ignore-edge TYPE.FIELD: takes pointers out of a snapshot's graph. */
#pragma once

#include "analysis/graph/inspection.h"

/** Fails unless @pointer has the form TYPE.FIELD. */
struct error *ignored_edges_check(const char *pointer);

/** Takes out the edges and roots that @pointers name. Call it before any question. Verdicts on
 * leaks stay those of the whole graph. The first of @pointers that names nothing leaves the reason
 * in
 *  @unmatched, which the caller destroys. */
struct error *ignored_edges_apply(struct inspection *inspection, const struct text_vector *pointers,
                                  struct error **unmatched);
