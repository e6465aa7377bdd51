#include "recording/series.h"

#include <string.h>
#include <xxhash.h>

#include "base/strings.h"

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

uint64_t series_bytes(const struct series *series, size_t census)
{
    uint64_t bytes = 0;
    for (struct range rows = series_rows(series, census); rows.start < rows.end; rows.start++)
        bytes += series->rows.items[rows.start].bytes;
    return bytes;
}

void series_halve(struct series *series)
{
    size_t kept = 0, kept_rows = 0, count = series->censuses.count;
    for (size_t census = 0; census < count; census++) {
        if (census % 2 && census + 1 < count)
            continue;
        struct range rows = series_rows(series, census);
        series->censuses.items[kept++] =
            (struct series_census){series->censuses.items[census].time_us, kept_rows};
        while (rows.start < rows.end)
            series->rows.items[kept_rows++] = series->rows.items[rows.start++];
    }
    series->censuses.count = kept;
    series->rows.count = kept_rows;
}

size_t series_largest_census(const struct series *series)
{
    size_t largest = 0;
    uint64_t most_bytes = 0;
    for (size_t i = 0; i < series->censuses.count; i++) {
        uint64_t bytes = series_bytes(series, i);
        largest = bytes > most_bytes ? i : largest;
        most_bytes = max_u64(most_bytes, bytes);
    }
    return largest;
}

bool series_has_key(const struct series *series, enum band_key key)
{
    return VECTOR_ANY(band, &series->bands, band->keys[key] != NO_STRING);
}

void series_deinit(struct series *series)
{
    band_vector_deinit(&series->bands);
    series_census_vector_deinit(&series->censuses);
    series_row_vector_deinit(&series->rows);
    map_deinit(&series->bands_by_hash);
}
