#include "analysis/sites/groups.h"

#include <math.h>

enum {
    /* Up to this many are picked by insertion, which reads most groups only once. */
    FEW_GROUPS = 32
};

struct group group_of_site(const struct site *site)
{
    return (struct group){.sum = *site, .site_count = 1, .place = {site->stack, 0}};
}

struct group group_of_leak(const struct recording *recording, const struct leak *leak)
{
    const struct site *site = &recording->sites.items[leak->site];
    struct group group = group_of_site(&(struct site){.stack = site->stack,
                                                      .thread = site->thread,
                                                      .allocator = site->allocator,
                                                      .end = leak->amount});
    group.kind = leak->kind;
    group.indirect_bytes = leak->indirect_bytes;
    return group;
}

int groups_compare_losses(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order =
        compare_u64(a->sum.end.bytes + a->indirect_bytes, b->sum.end.bytes + b->indirect_bytes);
    order = order ?: compare_u64(b->kind, a->kind);
    order = order ?: compare_u64(a->sum.end.blocks, b->sum.end.blocks);
    return order ?: compare_u64(a->sum.stack, b->sum.stack);
}

void group_add(struct group *group, const struct group *more)
{
    if (!group->site_count) {
        *group = *more;
        return;
    }
    struct site *sum = &group->sum;
    if (sum->thread != more->sum.thread)
        sum->thread = NO_INDEX;
    if (sum->allocator != more->sum.allocator)
        sum->allocator = NO_INDEX;
    amount_add(&sum->total, more->sum.total);
    amount_add(&sum->peak, more->sum.peak);
    amount_add(&sum->end, more->sum.end);
    amount_add(&sum->maximum, more->sum.maximum);
    sum->lifetime_us += more->sum.lifetime_us;
    sum->short_lived += more->sum.short_lived;
    usage_add(&sum->usage, &more->sum.usage);
    group->indirect_bytes += more->indirect_bytes;
    group->site_count += more->site_count;
}

struct stack_place grouping_step(const struct recording *recording, struct stack_place place,
                                 enum grain grain)
{
    uint32_t module = place_location(recording, place)->module;
    do
        place = place_caller(recording, place);
    while (grain == GRAIN_MODULE && !stack_is_end(place.stack) &&
           place_location(recording, place)->module == module);
    return place;
}

/* A number that is equal for equal sequences of frames. */
static uint32_t intern_path(struct grouper *grouper, struct stack_place place, uint32_t most)
{
    const struct recording *recording = grouper->roles->recording;
    enum grain grain = grouper->grouping.grain;
    if (grain == GRAIN_STACK && grouper->grouping.joins_look_alikes)
        grain = GRAIN_LINE;
    uint32_t path = NO_INDEX;
    for (uint32_t depth = 0; depth < most; depth++) {
        if (stack_is_end(place.stack))
            return map_intern(&grouper->paths, place.stack, path, grouper->paths.count);
        struct identity identity = place_identity(recording, place, grain);
        uint32_t frame =
            map_intern(&grouper->frames, identity.key, identity.subkey, grouper->frames.count);
        path = map_intern(&grouper->paths, frame, path, grouper->paths.count);
        place = grouping_step(recording, place, grain);
    }
    return path;
}

uint32_t grouper_add(struct grouper *grouper, struct group group)
{
    uint32_t path = group.sum.stack;
    if (grouper->grouping.grain != GRAIN_STACK || grouper->grouping.depth != WHOLE_STACK) {
        group.place = roles_site(grouper->roles, group.sum.stack);
        bool is_deeper = grouper->counts_allocator && group.sum.allocator == ALLOCATOR_POOL;
        path = intern_path(grouper, group.place, grouper->grouping.depth + is_deeper);
    } else if (grouper->grouping.joins_look_alikes) {
        path = intern_path(grouper, group.place, WHOLE_STACK);
    }
    struct group *sum = group_vector_intern(&grouper->groups, &grouper->by_path, path, group.kind,
                                            (struct group){0});
    group_add(sum, &group);
    return sum - grouper->groups.items;
}

void grouper_deinit(struct grouper *grouper)
{
    group_vector_deinit(&grouper->groups);
    map_deinit(&grouper->frames);
    map_deinit(&grouper->paths);
    map_deinit(&grouper->by_path);
}

uint64_t measure_of(const struct site *site, enum measure measure)
{
    switch (measure) {
    case MEASURE_PEAK:
        return site->peak.bytes;
    case MEASURE_TOTAL:
        return site->total.bytes;
    case MEASURE_END:
        return site->end.bytes;
    case MEASURE_MAXIMUM:
        return site->maximum.bytes;
    case MEASURE_ALLOCATIONS:
        return site->total.blocks;
    case MEASURE_SHORT_LIVED:
        return site->short_lived;
    case MEASURE_LIFETIME:
        return (site->usage.lifetime ?: site->lifetime_us) / max_u64(site->total.blocks, 1);
    case MEASURE_READ:
        return site->usage.read_bytes;
    case MEASURE_WRITTEN:
        return site->usage.written_bytes;
    case MEASURE_ACCESSED:
        return site->usage.read_bytes + site->usage.written_bytes;
    case MEASURE_LAG:
    case MEASURE_USE:
    case MEASURE_DRAG:
    case MEASURE_VOID:
        return (uint64_t)fmin(site->usage.phases[measure - MEASURE_LAG] / MEASURE_PHASE_UNIT,
                              0x1p63);
    default:
        return site->end.blocks;
    }
}

static int compare_groups(const void *left, const void *right, void *context)
{
    const struct group *a = left, *b = right;
    enum measure measure = *(enum measure *)context;
    return compare_u64(measure_of(&b->sum, measure), measure_of(&a->sum, measure))
               ?: compare_u64(b->sum.total.bytes, a->sum.total.bytes)
               ?: compare_u64(a->kind, b->kind)
               ?: compare_u64(a->sum.stack, b->sum.stack);
}

void groups_rank(struct group *groups, size_t count, enum measure measure, size_t limit)
{
    if (count < 2 || limit == 0)
        return;
    if (limit > FEW_GROUPS) {
        qsort_r(groups, count, sizeof *groups, compare_groups, &measure);
        return;
    }
    for (size_t next = 1; next < count; next++) {
        for (size_t at = next; at > 0;) {
            size_t before = min_u64(at, limit) - 1;
            if (compare_groups(&groups[before], &groups[at], &measure) <= 0)
                break;
            struct group displaced = groups[before];
            groups[before] = groups[at];
            groups[at] = displaced;
            at = before;
        }
    }
}
