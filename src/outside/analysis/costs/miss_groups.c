#include "analysis/costs/miss_groups.h"

static uint64_t rank_of(const uint64_t counts[DATA_MISS_COUNT], const enum cost_event *event)
{
    for (enum data_miss_kind kind = 0; kind < DATA_MISS_COUNT; kind++)
        if (data_miss_event(kind) == *event)
            return counts[kind];
    return counts[DATA_D1MR] + counts[DATA_D1MW];
}

static int compare_parts(const void *first, const void *second, void *event)
{
    const struct data_miss *a = first, *b = second;
    return compare_u64(a->stack, b->stack)
               ?: compare_u64(rank_of(b->counts, event), rank_of(a->counts, event))
               ?: compare_u64(a->offset_plus_one, b->offset_plus_one)
               ?: compare_u64(a->type, b->type);
}

static int compare_groups(const void *first, const void *second, void *event)
{
    const struct miss_group *a = first, *b = second;
    return compare_u64(rank_of(b->counts, event), rank_of(a->counts, event))
               ?: compare_u64(a->parts.start, b->parts.start);
}

void miss_groups_init(struct miss_groups *out, struct roles *roles, struct grouping grouping,
                      enum cost_event event)
{
    *out = (struct miss_groups){.event = event};
    data_miss_vector_push_all(&out->parts, &roles->recording->costs.data_misses);
    if (!out->parts.count)
        return;
    SCOPED(grouper_deinit) struct grouper grouper = {roles, .grouping = grouping};
    VECTOR_EACH (part, &out->parts)
        part->stack = grouper_add(&grouper, group_of_site(&(struct site){.stack = part->stack}));
    data_misses_join(&out->parts);
    qsort_r(out->parts.items, out->parts.count, sizeof *out->parts.items, compare_parts, &event);
    VECTOR_EACH (group, &grouper.groups)
        miss_group_vector_push(&out->groups, (struct miss_group){.place = group->place});
    for (size_t i = 0; i < out->parts.count; i++) {
        const struct data_miss *part = &out->parts.items[i];
        struct miss_group *group = &out->groups.items[part->stack];
        group->parts = (struct range){group->parts.end ? group->parts.start : i, i + 1};
        for (unsigned kind = 0; kind < DATA_MISS_COUNT; kind++) {
            group->counts[kind] += part->counts[kind];
            out->in_blocks[kind] += part->counts[kind];
        }
    }
    qsort_r(out->groups.items, out->groups.count, sizeof *out->groups.items, compare_groups,
            &event);
}

size_t miss_groups_count_notable(const struct miss_groups *groups, const struct miss_group *group)
{
    uint64_t least = max_u64((rank_of(groups->in_blocks, &groups->event) + 999) / 1000, 1);
    size_t end = group->parts.start;
    while (end < group->parts.end &&
           rank_of(groups->parts.items[end].counts, &groups->event) >= least)
        end++;
    return end - group->parts.start;
}

void miss_groups_deinit(struct miss_groups *groups)
{
    miss_group_vector_deinit(&groups->groups);
    data_miss_vector_deinit(&groups->parts);
}
