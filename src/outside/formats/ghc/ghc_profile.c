#include "formats/ghc/ghc_profile.h"

#include <ctype.h>
#include <string.h>

/* The address space of x86-64. A band beyond it is a negative count, printed as unsigned. */
#define MOST_BAND_BYTES ((uint64_t)1 << 48)

static const enum band_key keys[BREAKDOWN_COUNT] = {
    [BREAKDOWN_COST_CENTRE] = BAND_CC,
    [BREAKDOWN_MODULE] = BAND_MODULE,
    [BREAKDOWN_DESCRIPTION] = BAND_CONSTRUCTOR,
    [BREAKDOWN_TYPE] = BAND_TYPE,
    [BREAKDOWN_RETAINER] = BAND_RETAINER,
    [BREAKDOWN_BIOGRAPHY] = BAND_BIOGRAPHY,
    [BREAKDOWN_CLOSURE_TYPE] = BAND_TYPE,
    [BREAKDOWN_INFO_TABLE] = BAND_INFO,
    [BREAKDOWN_ERA] = BAND_ERA,
};

void ghc_profile_drop_sample(struct ghc_profile *profile)
{
    struct series *series = &profile->recording->series;
    if (profile->in_sample)
        series->rows.count = series->censuses.items[--series->censuses.count].first_row;
    profile->in_sample = false;
}

/* GHC subtracts one clock from another, so its times can step back a little. */
void ghc_profile_begin_sample(struct ghc_profile *profile, uint64_t time_us)
{
    ghc_profile_drop_sample(profile);
    struct series *series = &profile->recording->series;
    if (series->censuses.count)
        time_us = max_u64(time_us, series->censuses.items[series->censuses.count - 1].time_us);
    series_begin_census(series, time_us);
    profile->in_sample = true;
}

void ghc_profile_end_sample(struct ghc_profile *profile)
{
    profile->in_sample = false;
}

/* A program built without profiling leaves its flags out of the .hp file. */
static enum breakdown breakdown_of_label(struct span label)
{
    if (span_take(&label, "0x"))
        return BREAKDOWN_INFO_TABLE;
    if (span_is(label, "VOID") || span_is(label, "LAG"))
        return BREAKDOWN_BIOGRAPHY;
    if (span_take(&label, "(") && label.length && isdigit((unsigned char)label.start[0]))
        return BREAKDOWN_COST_CENTRE;
    return BREAKDOWN_CLOSURE_TYPE;
}

/* -hT gives "package:Module.Constructor", or a closure type for all else. */
static void describe_closure(struct strings *strings, struct band *band)
{
    const char *label = strings_get(strings, band->keys[BAND_TYPE]);
    const char *dot = strchr(label, '.'), *colon = strchr(label, ':');
    if (!dot) {
        band->keys[BAND_CLOSURE] = band->keys[BAND_TYPE];
        return;
    }
    bool has_package = colon && isupper((unsigned char)colon[1]);
    band->keys[BAND_CONSTRUCTOR] = strings_intern(strings, has_package ? colon + 1 : label);
    band->keys[BAND_CLOSURE] = strings_intern(strings, "CONSTR");
}

uint32_t ghc_profile_band(struct ghc_profile *profile, struct span label)
{
    struct recording *recording = profile->recording;
    uint32_t text = strings_intern_bytes(&recording->strings, label.start, label.length);
    uint32_t known = map_find(&profile->bands_by_label, text, 0);
    if (known != NO_INDEX)
        return known;
    if (profile->breakdown == BREAKDOWN_UNKNOWN)
        profile->breakdown = breakdown_of_label(label);
    struct band band = {0};
    band.keys[keys[profile->breakdown]] = text;
    if (profile->breakdown == BREAKDOWN_CLOSURE_TYPE)
        describe_closure(&recording->strings, &band);
    return map_intern(&profile->bands_by_label, text, 0, series_band(&recording->series, &band));
}

void ghc_profile_add(struct ghc_profile *profile, uint32_t band, uint64_t bytes)
{
    if (bytes >= MOST_BAND_BYTES)
        profile->has_negative_band = true;
    else if (bytes && profile->in_sample)
        series_row_vector_push(&profile->recording->series.rows,
                               (struct series_row){.band = band, .bytes = bytes});
}

static struct error *explain_no_sample(struct ghc_profile *profile)
{
    if (profile->cut.count)
        return error_new("%s %s, before its first whole sample%s", profile->path,
                         buffer_text(&profile->cut),
                         profile->breakdown == BREAKDOWN_BIOGRAPHY
                             ? "; GHC writes a biography only at exit, and 'dowse watch' keeps "
                               "one as the program runs"
                             : "");
    return error_new("%s has no sample: the program ended before its first census; shorten the "
                     "interval, as with +RTS -i0.01",
                     profile->path);
}

struct error *ghc_profile_finish(struct ghc_profile *profile)
{
    struct recording *recording = profile->recording;
    struct series *series = &recording->series;
    ghc_profile_drop_sample(profile);
    if (!series->censuses.count)
        return explain_no_sample(profile);
    series->is_ghc_profile = true;
    series->breakdown = keys[profile->breakdown];
    uint64_t last_us = series->censuses.items[series->censuses.count - 1].time_us;
    recording->process.duration_us = max_u64(recording->process.duration_us, last_us);
    recording->why_unchecked = strings_intern(&recording->strings, "this is a heap profile");
    if (profile->cut.count)
        recording_warn(recording, "The file %s. It has %zu whole sample%s, the last at %.3f s.",
                       buffer_text(&profile->cut), series->censuses.count,
                       series->censuses.count == 1 ? "" : "s", (double)last_us / 1e6);
    if (profile->selectors.count)
        recording_warn(recording, "GHC counted only the part of the heap that matches%s.",
                       buffer_text(&profile->selectors));
    if (profile->has_negative_band)
        recording_warn(recording, "GHC wrote a negative size for a band, which is left out.");
    if (profile->breakdown == BREAKDOWN_INFO_TABLE && !series_has_key(series, BAND_SRC))
        recording_remark(recording,
                         "For names in place of addresses, build with -finfo-table-map, run with "
                         "+RTS -hi -l, and read the eventlog.");
    return NULL;
}

void ghc_profile_deinit(struct ghc_profile *profile)
{
    buffer_deinit(&profile->selectors);
    buffer_deinit(&profile->cut);
    map_deinit(&profile->bands_by_label);
}
