/* The loss records of one leak check, beside what they were at the check before. */
#pragma once

#include "analysis/sites/groups.h"
#include "analysis/sites/totals.h"
#include "ledger/layout/request_layout.h"

/** A check that the program has asked for while it runs. */
struct leak_inquiry {
    /* The process, its leaks and their sites. Those have no stacks if the check is quick. */
    const struct recording *recording;
    struct leak_vector earlier; /* of the check before, with the same sites */
    struct amount earlier_suppressed;
    enum leak_delta delta;
    bool is_quick; /* only the totals are wanted */
    /* A monitor command says which records are shown, and none of them is an error. */
    bool is_of_monitor;
    unsigned shown_kinds;
    uint64_t most_records; /* the largest */
};

struct leak_change {
    struct group record; /* which may have nothing left */
    struct amount before;
    uint64_t indirect_before;
};

DEFINE_VECTOR(leak_change_vector, struct leak_change)

/** Smallest first. Empty for a quick check. The caller releases them. */
struct leak_change_vector leak_changes_list(const struct leak_inquiry *inquiry,
                                            struct grouping grouping);

/** Whether a check for @delta is to show it. */
bool leak_change_is_wanted(const struct leak_change *change, enum leak_delta delta);

/** For a monitor command: the index from which its kinds' records are within its limit. */
size_t leak_changes_first_shown(const struct leak_change_vector *changes,
                                const struct leak_inquiry *inquiry);

/** Only the leaks are filled in. */
struct totals leak_changes_earlier_totals(const struct leak_inquiry *inquiry);
