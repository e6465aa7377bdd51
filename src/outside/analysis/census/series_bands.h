/* Between a series and the census of one moment: a snapshot's objects become bands, and bands
 * become the rows of a census by any of their keys. */
#pragma once

#include "analysis/census/census.h"

/** Adds the census of snapshot @index of @from to the series of @to. The owners are those without
 *  the @ignored_edges; one that names no pointer becomes a warning of @from. */
struct error *series_add_snapshot(struct recording *to, struct recording *from, size_t index,
                                  const struct text_vector *ignored_edges);

/** The FIELD_BITs that the series can be grouped by. */
uint32_t series_fields(const struct series *series);

/** The key that tells most. */
enum field series_default_key(const struct series *series);

/** The key that the user calls @name, or the default one for NULL. The error lists the choices. */
struct error *series_choose_key(const struct series *series, const char *name, enum band_key *out);

/** Says for each band whether @filter accepts it, in an array that the caller frees. Does nothing
 *  for NULL. If it tests a field that bands lack, the error lists those that they have. */
struct error *series_select_bands(struct recording *recording, const struct filter *filter,
                                  bool **accepted);

/** Adds the rows of census @index to @census, whose keys are among series_fields. Unless
 *  @accepted is NULL, only the bands that it marks count. */
void census_add_bands(struct census *census, const struct recording *recording, size_t index,
                      const bool *accepted);
