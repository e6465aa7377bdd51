#include "recording/series.h"

#include <string.h>
#include <xxhash.h>

#include "base/strings.h"

const char *const band_key_names[BAND_KEY_COUNT + 1] = {
    "type", "closure",   "constructor", "info",     "src",  "cc",   "module",
    "era",  "biography", "idle",        "retainer", "site", "size", NULL};

uint32_t series_band(struct series *series, const struct band *band)
{
    uint64_t hash = XXH3_64bits(band, sizeof *band);
    for (uint32_t collisions = 0;; collisions++) {
        uint32_t index = map_intern(&series->bands_by_hash, hash, collisions, series->bands.count);
        if (index == series->bands.count)
            return band_vector_push(&series->bands, *band);
        if (memcmp(&series->bands.items[index], band, sizeof *band) == 0)
            return index;
    }
}

void series_begin_census(struct series *series, uint64_t time_us)
{
    series_census_vector_push(&series->censuses,
                              (struct series_census){time_us, series->rows.count});
}

struct range series_rows(const struct series *series, size_t census)
{
    const struct series_census *first = &series->censuses.items[census];
    return (struct range){first->first_row, census + 1 < series->censuses.count
                                                ? first[1].first_row
                                                : series->rows.count};
}

bool series_has_key(const struct series *series, enum band_key key)
{
    VECTOR_EACH (band, &series->bands)
        if (band->keys[key] != NO_STRING)
            return true;
    return false;
}

void series_deinit(struct series *series)
{
    band_vector_deinit(&series->bands);
    series_census_vector_deinit(&series->censuses);
    series_row_vector_deinit(&series->rows);
    map_deinit(&series->bands_by_hash);
}
