/* Censuses of one heap over time, from `dowse watch` or from a heap profile of GHC's.
 * Text is numbered in the strings of the recording that the series belongs to. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

/** What tells bands apart. The file keeps this order. */
enum band_key {
    BAND_TYPE,        /* as in `struct object_type`; GHC's -hT and -hy */
    BAND_CLOSURE,     /* the closure type */
    BAND_CONSTRUCTOR, /* also GHC's -hd */
    BAND_INFO,
    BAND_SRC,
    BAND_CC,
    BAND_MODULE,
    BAND_ERA,
    BAND_BIOGRAPHY, /* "used" or "unused" so far; from GHC, "LAG", "USE", "DRAG", "VOID" and the
                       like */
    BAND_IDLE,      /* of what was used: since which of GHC's censuses it has not been */
    BAND_RETAINER,  /* GHC's -hr */
    BAND_SITE,
    BAND_SIZE,
    BAND_OWNER,
    BAND_KEY_COUNT
};

/** The objects that agree in every key. A key that does not apply to them is NO_STRING. */
struct band {
    uint32_t keys[BAND_KEY_COUNT];
};

/** A band that is empty in a census has no row there. */
struct series_row {
    uint32_t band;
    uint64_t bytes, objects; /* GHC's files give no objects: 0 */
    uint64_t retained_bytes; /* those that its owner alone retains */
};

struct series_census {
    uint64_t time_us;   /* since the start of the process */
    uint32_t first_row; /* its rows end where the next census's begin */
};

DEFINE_VECTOR(band_vector, struct band)
DEFINE_VECTOR(series_row_vector, struct series_row)
DEFINE_VECTOR(series_census_vector, struct series_census)

/** Zeroed, it is empty. */
struct series {
    struct band_vector bands;
    struct series_census_vector censuses; /* oldest first */
    struct series_row_vector rows;

    /* These are not in the file. */
    struct map bands_by_hash; /* for series_band */
    bool is_ghc_profile;      /* it was read from a .hp file or an eventlog */
    enum band_key breakdown;  /* in that case, the key that GHC was asked for */
};

/** The index of @band, which is added if it is new. */
uint32_t series_band(struct series *series, const struct band *band);

/** The rows that are pushed from now on are this census's. A band may have several. */
void series_begin_census(struct series *series, uint64_t time_us);

/** The indexes of the rows of one census. */
struct range series_rows(const struct series *series, size_t census);

uint64_t series_bytes(const struct series *series, size_t census);

/** Drops every second census, and keeps the last. */
void series_halve(struct series *series);

/** The first of the censuses with the most bytes. */
size_t series_largest_census(const struct series *series);

/** Whether any band has the key. */
bool series_has_key(const struct series *series, enum band_key key);

void series_deinit(struct series *series);
