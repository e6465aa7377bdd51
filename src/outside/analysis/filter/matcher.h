/* A filter bound to one recording, to be asked about millions of sites or objects.
 *
 * Text is compared once for each distinct string, and stacks are searched once for all of their
 * sites, so a question costs a few loads for each test. */
#pragma once

#include "analysis/filter/filter.h"
#include "recording/recording.h"

/** An unknown value. It passes no test, so it passes every `!=`. */
#define SUBJECT_UNKNOWN UINT64_MAX

/** What is asked about. Only the values of the filter's `fields` are read.
 *
 *  FIELD_SITE, FIELD_MODULE and FIELD_THREAD all read `site`. FIELD_LEAK is an enum leak_kind and
 *  FIELD_AGE is in microseconds. FIELD_BIOGRAPHY is an enum object_use, and FIELD_CC an index into
 *  `cost_centres`. Other fields of text hold the number of a string of the recording. */
struct subject {
    uint32_t site;        /* or NO_INDEX */
    uint32_t info_name;   /* a string; the value of FIELD_INFO is the address */
    uint64_t size_bytes;  /* any address within it matches FIELD_ADDRESS */
    uint64_t slack_bytes; /* FIELD_SIZE may be less by up to this much */
    const struct cost_centre *cost_centres;
    const struct values *data; /* for FIELD_TEXT, whose value is the object */
    uint64_t values[FIELD_COUNT];
};

struct matcher;

/** @answerable has the FIELD_BIT of each field that the caller will fill in. If @filter tests
 *  another, the error says what that needs. The filter and the recording must outlive the matcher,
 *  unchanged. */
struct error *matcher_create(const struct filter *filter, const struct recording *recording,
                             uint32_t answerable, struct matcher **out);

/** The same, for a caller that has checked the fields. */
struct matcher *matcher_bind(const struct filter *filter, const struct recording *recording);
void matcher_destroy(struct matcher *matcher);
DEFINE_CLEANUP(matcher_destroy, struct matcher)

/** Threads may call this at the same time. */
bool matcher_accepts(const struct matcher *matcher, const struct subject *subject);
