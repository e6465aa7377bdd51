/* Builds a series from the samples of a GHC heap profile, whichever file they come from. */
#pragma once

#include "base/buffer.h"
#include "formats/text_lines.h"
#include "recording/recording.h"

/** As the eventlog numbers them. */
enum breakdown {
    BREAKDOWN_UNKNOWN,
    BREAKDOWN_COST_CENTRE,
    BREAKDOWN_MODULE,
    BREAKDOWN_DESCRIPTION,
    BREAKDOWN_TYPE,
    BREAKDOWN_RETAINER,
    BREAKDOWN_BIOGRAPHY,
    BREAKDOWN_CLOSURE_TYPE,
    BREAKDOWN_INFO_TABLE,
    BREAKDOWN_ERA,
    BREAKDOWN_COUNT
};

/** The letter after `+RTS -h` for each, from BREAKDOWN_COST_CENTRE on. */
#define BREAKDOWN_LETTERS "cmdyrbTie"

/** Fill in the first two members and leave the rest zeroed. */
struct ghc_profile {
    struct recording *recording;
    const char *path;
    enum breakdown breakdown; /* if the file does not say, the first label decides */
    struct buffer selectors;  /* the flags that kept part of the heap out, each after a space */
    struct buffer cut;        /* where the file stops early: "is cut short at byte 100" */
    bool in_sample, has_negative_band;
    struct map bands_by_label;
};

/** An earlier sample that did not end is dropped. */
void ghc_profile_begin_sample(struct ghc_profile *profile, uint64_t time_us);
void ghc_profile_end_sample(struct ghc_profile *profile);
/** Forgets the sample that has begun and not ended, if there is one. */
void ghc_profile_drop_sample(struct ghc_profile *profile);

/** The band that a label stands for under the profile's breakdown. */
uint32_t ghc_profile_band(struct ghc_profile *profile, struct span label);
void ghc_profile_add(struct ghc_profile *profile, uint32_t band, uint64_t bytes);

/** Drops an unfinished sample and writes the warnings. Fails if there is no whole sample. */
struct error *ghc_profile_finish(struct ghc_profile *profile);
void ghc_profile_deinit(struct ghc_profile *profile);

bool eventlog_recognises(struct bytes file);

/** A log that stops early, or is damaged after its header, is no error: see `cut`. */
struct error *eventlog_read(struct ghc_profile *profile, struct bytes file);

/** Whether one of the first lines starts as such a file does. */
bool hp_recognises(struct bytes file);

/** A file that stops early is no error: see `cut`. An error names the line that makes no sense. */
struct error *hp_read(struct ghc_profile *profile, struct bytes file);
