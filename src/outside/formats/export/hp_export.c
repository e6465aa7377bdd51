/* Writes GHC's .hp format, which hp2ps and hp2pretty draw. */
#include "formats/export/export.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

enum {
    MOST_LABEL_BYTES = 4000 /* hp2ps reads a word into 5,000 */
};

/* The flags from which a reader tells what the labels are. */
static const char *const flags[BAND_KEY_COUNT] = {
    [BAND_TYPE] = "-hy", [BAND_CLOSURE] = "-hT",   [BAND_CONSTRUCTOR] = "-hd",
    [BAND_INFO] = "-hi", [BAND_CC] = "-hc",        [BAND_MODULE] = "-hm",
    [BAND_ERA] = "-he",  [BAND_BIOGRAPHY] = "-hb", [BAND_RETAINER] = "-hr"};

static bool is_blank(char character)
{
    return (unsigned char)character <= ' ' || character == 0x7f;
}

static void write_heading(FILE *out, const struct recording *recording, enum band_key key)
{
    fputs("JOB \"", out);
    size_t written = 0;
    VECTOR_EACH (argument, &recording->process.arguments) {
        if (written++)
            putc(' ', out);
        for (const char *next = recording_text(recording, *argument);
             *next && written < MOST_LABEL_BYTES; next++, written++)
            putc(is_blank(*next) ? ' ' : *next == '"' ? '\'' : *next, out);
    }
    const struct series *series = &recording->series;
    if (series->censuses.count && flags[key] &&
        !(series->is_ghc_profile && key == series->breakdown))
        fprintf(out, " +RTS %s", flags[key]);
    char date[64] = "";
    struct tm parts;
    time_t start = (time_t)(recording->process.start_unix_us / 1000000);
    if (start && localtime_r(&start, &parts))
        strftime(date, sizeof date, "%a %b %e %H:%M %Y", &parts);
    fprintf(out, "\"\nDATE \"%s\"\nSAMPLE_UNIT \"seconds\"\nVALUE_UNIT \"bytes\"\n", date);
}

static void write_mark(FILE *out, const char *keyword, uint64_t time_us)
{
    fprintf(out, "%s %" PRIu64 ".%06" PRIu64 "\n", keyword, time_us / 1000000, time_us % 1000000);
}

/* To hp2ps a label is one word that is no keyword, and starts as neither a number nor a string. */
static void write_band(FILE *out, const char *label, uint64_t bytes)
{
    static const char *const keywords[] = {"JOB",  "DATE",         "SAMPLE_UNIT", "VALUE_UNIT",
                                           "MARK", "BEGIN_SAMPLE", "END_SAMPLE"};
    bool needs_guard = strchr("0123456789\"", label[0]);
    for (size_t i = 0; i < ARRAY_COUNT(keywords); i++)
        needs_guard |= strcasecmp(label, keywords[i]) == 0;
    if (needs_guard)
        putc('_', out);
    for (size_t i = 0; label[i] && i < MOST_LABEL_BYTES; i++)
        putc(is_blank(label[i]) ? '_' : label[i], out);
    fprintf(out, "\t%" PRIu64 "\n", bytes);
}

static void write_census(FILE *out, const struct recording *recording, enum band_key key,
                         size_t census, uint64_t *bytes_by_label)
{
    const struct series *series = &recording->series;
    struct range rows = series_rows(series, census);
    for (size_t i = rows.start; i < rows.end; i++)
        bytes_by_label[series->bands.items[series->rows.items[i].band].keys[key]] +=
            series->rows.items[i].bytes;
    for (size_t i = rows.start; i < rows.end; i++) {
        uint32_t label = series->bands.items[series->rows.items[i].band].keys[key];
        if (bytes_by_label[label])
            write_band(out, label ? recording_text(recording, label) : "(other)",
                       bytes_by_label[label]);
        bytes_by_label[label] = 0;
    }
}

void hp_export_write(FILE *out, const struct recording *recording, enum band_key key)
{
    write_heading(out, recording, key);
    write_mark(out, "BEGIN_SAMPLE", 0);
    write_mark(out, "END_SAMPLE", 0);
    const struct series_census_vector *censuses = &recording->series.censuses;
    AUTO(free) uint64_t *sums = NEW_ARRAY(uint64_t, recording->strings.texts.count + 1);
    uint64_t time_us = 0;
    for (size_t i = 0; i < (censuses->count ?: recording->timeline.count); i++) {
        time_us = max_u64(time_us, censuses->count ? censuses->items[i].time_us
                                                   : recording->timeline.items[i].time_us);
        write_mark(out, "BEGIN_SAMPLE", time_us);
        if (censuses->count)
            write_census(out, recording, key, i, sums);
        else
            write_band(out, "malloc", recording->timeline.items[i].heap_bytes);
        write_mark(out, "END_SAMPLE", time_us);
    }
    time_us = max_u64(time_us, recording->process.duration_us);
    write_mark(out, "BEGIN_SAMPLE", time_us);
    write_mark(out, "END_SAMPLE", time_us);
}
