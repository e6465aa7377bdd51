#include "analysis/sites/advice.h"

#include <string.h>

enum {
    /* A saving must be this share of the whole heap's bytes times time. */
    LEAST_SHARE = 1000,
    LEAST_WAIT = 10000, /* instructions, on average */
    LEAST_HOT_BLOCKS = 1000,
    LEAST_SMALL_GROWTHS = 32,
};

bool advice_site_is(const struct site *site, enum site_class class)
{
    uint64_t least = min_u64(site->usage.read_bytes, site->usage.written_bytes);
    switch (class) {
    case SITES_SHORT_LIVED:
        return measure_of(site, MEASURE_LIFETIME) <= ADVICE_SHORT_LIFE;
    case SITES_ZERO_ACCESS:
        return !least;
    case SITES_LOW_ACCESS:
        return least && (double)least <= 0.4 * (double)site->total.bytes;
    default:
        return true;
    }
}

bool advice_field_is_unread(const struct heap_usage *usage, size_t row, size_t *end)
{
    const struct offset_use *first = &usage->offsets.items[row];
    uint64_t reads = 0, writes = 0;
    for (*end = row; *end < usage->offsets.count; ++*end) {
        const struct offset_use *next = &usage->offsets.items[*end];
        if (next->stack != first->stack || next->field != first->field)
            break;
        reads |= next->reads;
        writes |= next->writes;
    }
    return first->field && writes && !reads;
}

static double unread_share(const struct heap_usage *usage, uint32_t stack)
{
    struct range rows = usage_offsets_of(usage, stack);
    uint64_t unread = 0, all = 0;
    for (size_t row = rows.start, end; row < rows.end; row = end) {
        bool is_unread = advice_field_is_unread(usage, row, &end);
        for (; row < end; row++) {
            all += usage->offsets.items[row].bytes;
            unread += is_unread ? usage->offsets.items[row].bytes : 0;
        }
    }
    return unread ? (double)unread / (double)all : 0;
}

/* The C library's buffers and the loader's tables are not the program's to change. */
static bool is_runtimes_own(struct roles *roles, uint32_t stack)
{
    struct stack_place innermost = {stack, 0};
    if (stack_is_end(roles_skip_runtime(roles, innermost).stack))
        return true;
    const struct recording *recording = roles->recording;
    const char *module = place_module(recording, innermost);
    const char *name = place_name(recording, innermost);
    module = module ? path_base(module) : "";
    bool is_in_libc = starts_with(module, "libc.so") || starts_with(module, "ld-linux") ||
                      (name && starts_with(name, "_IO_"));
    return is_in_libc && !(name && (strstr(name, "dup") || strstr(name, "asprintf")));
}

struct judge {
    const struct recording *recording;
    double least_saving;
    struct advice_vector *out;
};

static bool suggest(const struct judge *judge, const struct group *group, enum advice_kind kind,
                    double saving)
{
    bool is_about_time = kind == ADVICE_SHORT_LIVED || kind == ADVICE_SMALL_REALLOCS;
    if (!is_about_time && (saving < judge->least_saving || saving <= 0))
        return false;
    advice_vector_push(judge->out, (struct advice){kind, saving, *group});
    return true;
}

static void judge_group(const struct judge *judge, const struct group *group)
{
    const struct site *site = &group->sum;
    const struct usage *usage = &site->usage;
    const double *phases = usage->phases, whole = usage_whole(usage);
    double least_wait = (double)site->total.bytes * LEAST_WAIT;
    if (phases[PHASE_VOID] >= whole / 2 &&
        suggest(judge, group, ADVICE_NEVER_USED, phases[PHASE_VOID]))
        return;
    if (usage->read_bytes == usage->moved_bytes && usage->written_bytes > usage->moved_bytes &&
        suggest(judge, group, ADVICE_NEVER_READ, whole))
        return;
    if (usage->unused_tail >= whole / 2)
        suggest(judge, group, ADVICE_UNUSED_TAIL, usage->unused_tail);
    if (phases[PHASE_DRAG] >= whole / 2 && phases[PHASE_DRAG] >= least_wait)
        suggest(judge, group, ADVICE_FREED_LATE, phases[PHASE_DRAG]);
    if (phases[PHASE_LAG] >= whole / 2 && phases[PHASE_LAG] >= least_wait)
        suggest(judge, group, ADVICE_ALLOCATED_EARLY, phases[PHASE_LAG]);
    if (usage->small_growths >= max_u64(LEAST_SMALL_GROWTHS, site->total.blocks / 2))
        suggest(judge, group, ADVICE_SMALL_REALLOCS, (double)usage->moved_bytes);
    else if (site->total.blocks >= LEAST_HOT_BLOCKS && advice_site_is(site, SITES_SHORT_LIVED))
        suggest(judge, group, ADVICE_SHORT_LIVED, whole);
    suggest(judge, group, ADVICE_UNREAD_FIELDS,
            whole * unread_share(&judge->recording->usage, site->stack));
}

static int compare_savings(const void *left, const void *right)
{
    const struct advice *a = left, *b = right;
    return (a->saving < b->saving) - (a->saving > b->saving)
               ?: compare_u64(a->group.sum.stack, b->group.sum.stack) ?: compare_u64(a->kind, b->kind);
}

void advice_find(struct roles *roles, struct advice_vector *out)
{
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = roles, .grouping = {GRAIN_STACK, WHOLE_STACK, false}};
    struct judge judge = {roles->recording, 0, out};
    VECTOR_EACH (site, &roles->recording->sites) {
        judge.least_saving += usage_whole(&site->usage) / LEAST_SHARE;
        grouper_add(&grouper, group_of_site(site));
    }
    VECTOR_EACH (group, &grouper.groups)
        if (!is_runtimes_own(roles, group->sum.stack))
            judge_group(&judge, group);
    VECTOR_SORT(out, compare_savings);
}
