#include "engine/cache/regions.h"

#include <sys/mman.h>

#include "engine/cache/cache.h"
#include "engine/cache/hooks.h"
#include "engine/load/modules.h"
#include "engine/range_set.h"

enum {
    RANGES_MAX = 1 << 18
};

static struct range_set executable, writable, shared;

void regions_init(void)
{
    range_set_init(&executable, RANGES_MAX);
    range_set_init(&writable, RANGES_MAX);
    range_set_init(&shared, RANGES_MAX);
}

bool regions_overlap(struct range range)
{
    return range_set_overlaps(&executable, range) || range_set_overlaps(&shared, range);
}

bool regions_is_executable(uint64_t address)
{
    return range_set_contains(&executable, address);
}

bool regions_is_shared(uint64_t address)
{
    return range_set_contains(&shared, address);
}

bool regions_may_change(uint64_t address)
{
    return range_set_contains(&writable, address) || range_set_contains(&shared, address);
}

int regions_protection(uint64_t address)
{
    return (regions_is_executable(address) ? PROT_EXEC : 0) |
           (range_set_contains(&writable, address) ? PROT_WRITE : 0);
}

void regions_invalidate(struct range range)
{
    /* A translation relies on the code of its module that it leads to: see code/liveness.h. */
    const struct engine_module *first = modules_find(range.start),
                               *last = modules_find(range.end - 1);
    range =
        (struct range){first ? first->code.start : range.start, last ? last->code.end : range.end};
    for (struct range part = range_set_first(&executable, range); part.start < range.end;
         part = range_set_first(&executable, (struct range){part.end, range.end}))
        cache_invalidate(part);
}

void regions_protect(struct range range, int protection)
{
    regions_invalidate(range);
    range_set_assign(&executable, range, protection & PROT_EXEC);
    range_set_assign(&writable, range, (protection & PROT_EXEC) && (protection & PROT_WRITE));
}

void regions_map(struct range range, int protection, bool is_shared)
{
    if (range_set_overlaps(&executable, range)) {
        regions_invalidate(range);
        hooks_remove(range);
        modules_remove(range);
    }
    regions_protect(range, protection);
    range_set_assign(&shared, range, is_shared);
}

void regions_unmap(struct range range)
{
    regions_map(range, PROT_NONE, false);
}
