/* What a recording of `dowse usage` suggests changing. docs/usage.md gives the rules. */
#pragma once

#include "analysis/sites/groups.h"

enum {
    ADVICE_SHORT_LIFE = 500 /* instructions, on average */
};

enum advice_kind {
    ADVICE_NEVER_USED,
    ADVICE_NEVER_READ,
    ADVICE_UNUSED_TAIL,
    ADVICE_FREED_LATE,
    ADVICE_ALLOCATED_EARLY,
    ADVICE_SHORT_LIVED,
    ADVICE_SMALL_REALLOCS,
    ADVICE_UNREAD_FIELDS,
    ADVICE_KIND_COUNT
};

struct advice {
    enum advice_kind kind;
    double saving; /* bytes times instructions */
    struct group group;
};

DEFINE_VECTOR(advice_vector, struct advice)

/** Appends the findings, the largest saving first. */
void advice_find(struct roles *roles, struct advice_vector *out);

/** Whether all of the field that starts at @row of `usage.offsets` is written and never read. Sets
 *  *@end to the row after it. */
bool advice_field_is_unread(const struct heap_usage *usage, size_t row, size_t *end);

/** The sites that DHAT's sort orders pick out. */
enum site_class {
    SITES_ALL,
    SITES_SHORT_LIVED,
    SITES_ZERO_ACCESS, /* never read, or never written */
    SITES_LOW_ACCESS,  /* each byte is read, or written, at most 0.4 times */
};

bool advice_site_is(const struct site *site, enum site_class class);
