/* The figures of a whole recording, and the words for its enumerations. */
#pragma once

#include "recording/recording.h"

struct totals {
    struct amount total, end;
    uint64_t short_lived, errors;
    struct usage usage;
    struct amount leaks[LEAK_KIND_COUNT]; /* zeros unless the recording has a leak check */
    struct amount suppressed_leaks;
    uint64_t suppressed_errors, suppressed_contexts; /* the entries that hid an error */
};

struct totals totals_of(const struct recording *recording);

/** Whether the process's allocations were followed, even if there were none. */
static inline bool recording_has_profile(const struct recording *recording)
{
    return recording->sites.count || recording->leaks_checked;
}

/** By site: what is definitely or indirectly lost. The caller frees the array. */
struct amount *totals_lost_by_site(const struct recording *recording);

/** As filters, options and JSON spell them: "definite" and so on, and then NULL. */
extern const char *const leak_kind_names[LEAK_KIND_COUNT + 1];

/** As a program would call them: "malloc", "new[]". */
extern const char *const allocator_names[ALLOCATOR_COUNT];
