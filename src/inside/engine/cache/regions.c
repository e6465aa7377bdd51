#include "engine/cache/regions.h"

#include <string.h>
#include <sys/mman.h>

#include "base/search.h"
#include "engine/cache/cache.h"
#include "engine/cache/hooks.h"
#include "engine/engine.h"
#include "engine/load/modules.h"
#include "engine/message.h"

enum {
    RANGES_MAX = 1 << 18
};

/** In order; none touches another. */
struct range_set {
    struct range items[RANGES_MAX];
    size_t count;
};

static struct range_set executable, writable, shared;

/* The first range that ends after @address. */
static size_t set_search(const struct range_set *set, uint64_t address)
{
    return LOWER_BOUND(i, set->count, set->items[i].end <= address);
}

static bool set_overlaps(const struct range_set *set, struct range range)
{
    size_t i = set_search(set, range.start);
    return i < set->count && set->items[i].start < range.end;
}

static bool set_contains(const struct range_set *set, uint64_t address)
{
    return set_overlaps(set, (struct range){address, address + 1});
}

static void set_assign(struct range_set *set, struct range range, bool is_member)
{
    if (range.start >= range.end || (!is_member && !set_overlaps(set, range)))
        return;
    size_t first = set_search(set, range.start - (range.start > 0)), end = first;
    struct range whole = range;
    for (; end < set->count && set->items[end].start <= range.end; end++)
        whole = (struct range){min_u64(whole.start, set->items[end].start),
                               max_u64(whole.end, set->items[end].end)};
    struct range parts[2];
    size_t count = 0;
    if (is_member)
        parts[count++] = whole;
    if (!is_member && whole.start < range.start)
        parts[count++] = (struct range){whole.start, range.start};
    if (!is_member && range.end < whole.end)
        parts[count++] = (struct range){range.end, whole.end};
    if (set->count + count > RANGES_MAX)
        message_fatal("the program has too many mappings");
    memmove(&set->items[first + count], &set->items[end], (set->count - end) * sizeof whole);
    memcpy(&set->items[first], parts, count * sizeof whole);
    set->count += count - (end - first);
}

bool regions_is_executable(uint64_t address)
{
    return set_contains(&executable, address);
}

bool regions_is_shared(uint64_t address)
{
    return set_contains(&shared, address);
}

bool regions_may_change(uint64_t address)
{
    return set_contains(&writable, address) || set_contains(&shared, address);
}

int regions_protection(uint64_t address)
{
    return (regions_is_executable(address) ? PROT_EXEC : 0) |
           (set_contains(&writable, address) ? PROT_WRITE : 0);
}

void regions_invalidate(struct range range)
{
    for (size_t i = set_search(&executable, range.start);
         i < executable.count && executable.items[i].start < range.end; i++)
        cache_invalidate((struct range){max_u64(range.start, executable.items[i].start),
                                        min_u64(range.end, executable.items[i].end)});
}

void regions_protect(struct range range, int protection)
{
    regions_invalidate(range);
    set_assign(&executable, range, protection & PROT_EXEC);
    set_assign(&writable, range, (protection & PROT_EXEC) && (protection & PROT_WRITE));
}

void regions_map(struct range range, int protection, bool is_shared)
{
    if (set_overlaps(&executable, range)) {
        hooks_remove(range);
        modules_remove(range);
    }
    regions_protect(range, protection);
    set_assign(&shared, range, is_shared);
}

void regions_unmap(struct range range)
{
    regions_map(range, PROT_NONE, false);
}
