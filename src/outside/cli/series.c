#include "cli/series.h"

void series_count(const struct reading *reading, struct census *census)
{
    struct recording *recording = reading->recording;
    uint32_t fields = series_fields(&recording->series), lacking = census_fields(census) & ~fields;
    if (lacking) {
        SCOPED(buffer_deinit) struct buffer list = {0};
        for (enum field field = 0; field < FIELD_COUNT; field++)
            if (fields & FIELD_BIT(field))
                buffer_format(&list, "%s%s", list.count ? ", " : "", field_name(field));
        enum field field = __builtin_ctz(lacking);
        cli_usage_error(
            reading->command, "cannot group by '%s': the censuses in %s have only %s.\n%s",
            field_name(field), reading->file, buffer_text(&list),
            recording->series.is_ghc_profile ? "GHC keeps one key for each run: +RTS -hT, or after "
                                               "a build with -prof, -hc, -hd, -hy or -hb."
                                             : "Sites need 'dowse run', types -g, cost centres "
                                               "-prof, and a biography +RTS -hb.");
    }
    SCOPED(band_filter_deinit) struct band_filter bands;
    cli_check_usage(reading->command, band_filter_init(&bands, recording, reading->filter));
    census_add_bands(census, recording, reading->snapshot, &bands);
}
