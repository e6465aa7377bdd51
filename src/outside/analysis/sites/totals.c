#include "analysis/sites/totals.h"

const char *const leak_kind_names[LEAK_KIND_COUNT + 1] = {"definite", "indirect", "possible",
                                                          "reachable", NULL};

const char *const allocator_names[ALLOCATOR_COUNT] = {
    "malloc",   "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc",
    "memalign", "valloc", "pvalloc", "new",          "new[]",          "mmap",
    "mremap",   "brk",    "pool",    "copy",
};

struct totals totals_of(const struct recording *recording)
{
    struct totals totals = {0};
    VECTOR_EACH (site, &recording->sites) {
        amount_add(&totals.total, site->total);
        amount_add(&totals.end, site->end);
        totals.short_lived += site->short_lived;
        usage_add(&totals.usage, &site->usage);
    }
    VECTOR_EACH (leak, &recording->leaks)
        amount_add(&totals.leaks[leak->kind], leak->amount);
    totals.errors = VECTOR_SUM(error, &recording->errors, error->count);
    VECTOR_EACH (entry, &recording->suppressions) {
        amount_add(&totals.suppressed_leaks, entry->leaks);
        totals.suppressed_errors += entry->errors;
        if (entry->errors)
            totals.suppressed_contexts++;
    }
    return totals;
}

struct amount *totals_lost_by_site(const struct recording *recording)
{
    struct amount *lost = NEW_ARRAY(struct amount, recording->sites.count);
    VECTOR_EACH (leak, &recording->leaks)
        if (leak->kind <= LEAK_INDIRECT)
            amount_add(&lost[leak->site], leak->amount);
    return lost;
}
