#include "analysis/sites/leak_changes.h"

static int compare_changes(const void *left, const void *right)
{
    return groups_compare_losses(&((const struct leak_change *)left)->record,
                                 &((const struct leak_change *)right)->record);
}

struct leak_change_vector leak_changes_list(const struct leak_inquiry *inquiry,
                                            struct grouping grouping)
{
    struct leak_change_vector changes = {0};
    const struct recording *recording = inquiry->recording;
    if (inquiry->is_quick)
        return changes;
    SCOPED(roles_deinit) struct roles roles = roles_init(recording, true);
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &roles, .grouping = grouping, .counts_allocator = true};
    VECTOR_EACH (leak, &inquiry->earlier) {
        struct leak nothing = {.site = leak->site, .kind = leak->kind};
        uint32_t index = grouper_add(&grouper, group_of_leak(recording, &nothing));
        if (index == changes.count)
            leak_change_vector_push(&changes, (struct leak_change){0});
        amount_add(&changes.items[index].before, leak->amount);
        changes.items[index].indirect_before += leak->indirect_bytes;
    }
    VECTOR_EACH (leak, &recording->leaks)
        if (grouper_add(&grouper, group_of_leak(recording, leak)) == changes.count)
            leak_change_vector_push(&changes, (struct leak_change){0});
    for (size_t i = 0; i < changes.count; i++)
        changes.items[i].record = grouper.groups.items[i];
    VECTOR_SORT(&changes, compare_changes);
    return changes;
}

bool leak_change_is_wanted(const struct leak_change *change, enum leak_delta delta)
{
    struct amount now = change->record.sum.end, before = change->before;
    uint64_t indirect = change->record.indirect_bytes;
    if (delta == LEAK_DELTA_ADDED)
        return now.bytes > before.bytes || now.blocks > before.blocks ||
               indirect > change->indirect_before;
    if (delta == LEAK_DELTA_CHANGED)
        return now.bytes != before.bytes || now.blocks != before.blocks ||
               indirect != change->indirect_before;
    return now.blocks && (delta == LEAK_DELTA_ANY || !before.blocks);
}

size_t leak_changes_first_shown(const struct leak_change_vector *changes,
                                const struct leak_inquiry *inquiry)
{
    size_t first = changes->count;
    for (uint64_t shown = 0; first && shown < inquiry->most_records;) {
        const struct leak_change *change = &changes->items[--first];
        shown += inquiry->shown_kinds >> change->record.kind & 1 &&
                 leak_change_is_wanted(change, inquiry->delta);
    }
    return inquiry->is_of_monitor ? first : 0;
}

struct totals leak_changes_earlier_totals(const struct leak_inquiry *inquiry)
{
    struct totals totals = {.suppressed_leaks = inquiry->earlier_suppressed};
    VECTOR_EACH (leak, &inquiry->earlier)
        amount_add(&totals.leaks[leak->kind], leak->amount);
    return totals;
}
