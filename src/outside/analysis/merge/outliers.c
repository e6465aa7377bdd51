#include "analysis/merge/outliers.h"

#include "analysis/sites/groups.h"

enum {
    MOST_OUTLIERS = 5, /* of each measure */
    DEVIATIONS = 5     /* times the median distance from the median */
};

/* An MPI library loses a little more in some ranks than in others. The program's own code has no
 * such excuse. */
static const unsigned least_excess_percent[SHARE_MEASURE_COUNT] = {
    [SHARE_OWN_LOST] = 0, [SHARE_LOST] = 5,   [SHARE_PEAK] = 25,
    [SHARE_END] = 25,     [SHARE_TOTAL] = 25, [SHARE_INSTRUCTIONS] = 25};

/* Returns @figure. @by_stack may be NULL. */
static uint64_t count(uint64_t *by_stack, uint32_t stack, uint64_t figure)
{
    if (by_stack)
        by_stack[stack] += figure;
    return figure;
}

static uint64_t count_leaks(uint64_t *by_stack, const struct recording *sum,
                            const struct recording *part, bool only_own)
{
    SCOPED(roles_deinit) struct roles roles = roles_init(sum, false);
    uint64_t total = 0;
    VECTOR_EACH (leak, &part->leaks) {
        uint32_t stack = part->sites.items[leak->site].stack;
        if (leak->kind <= LEAK_INDIRECT &&
            (!only_own || roles_get(&roles, roles_site(&roles, stack)) == ROLE_OWN))
            total += count(by_stack, stack, leak->amount.bytes);
    }
    return total;
}

/* Returns the total. @part, which may be @sum itself, has its numbers. */
static uint64_t count_measure(uint64_t *by_stack, const struct recording *sum,
                              const struct recording *part, enum share_measure measure)
{
    if (measure <= SHARE_LOST)
        return count_leaks(by_stack, sum, part, measure == SHARE_OWN_LOST);
    if (measure == SHARE_INSTRUCTIONS)
        return VECTOR_SUM(cost, &part->costs.instructions,
                          count(by_stack, cost->stack, cost->count));
    enum measure of_site = measure == SHARE_PEAK  ? MEASURE_PEAK
                           : measure == SHARE_END ? MEASURE_END
                                                  : MEASURE_TOTAL;
    return VECTOR_SUM(site, &part->sites, count(by_stack, site->stack, measure_of(site, of_site)));
}

void outliers_measure(const struct recording *sum, const struct recording *process,
                      struct share *share)
{
    for (unsigned measure = 0; measure < SHARE_MEASURE_COUNT; measure++)
        share->figures[measure] = measure == SHARE_PEAK
                                      ? process->peak.bytes
                                      : count_measure(NULL, sum, process, measure);
}

static uint64_t sort_for_median(struct u64_vector *values)
{
    VECTOR_SORT(values, order_u64_rising);
    return values->items[(values->count - 1) / 2];
}

struct spread outliers_spread(const struct share_vector *shares, enum share_measure measure)
{
    SCOPED(u64_vector_deinit) struct u64_vector values = {0};
    struct spread spread = {0};
    VECTOR_EACH (share, shares)
        if (share_has(share, measure))
            u64_vector_push(&values, share->figures[measure]);
    if (!values.count)
        return spread;
    spread.count = values.count;
    spread.median = sort_for_median(&values);
    spread.least = values.items[0];
    spread.most = values.items[values.count - 1];
    VECTOR_EACH (value, &values)
        *value = max_u64(*value, spread.median) - min_u64(*value, spread.median);
    spread.usual_limit =
        spread.median + max_u64(DEVIATIONS * sort_for_median(&values),
                                spread.median / 100 * least_excess_percent[measure]);
    return spread;
}

static void find_largest(struct recording *sum, enum share_measure measure)
{
    uint64_t limit = outliers_spread(&sum->shares, measure).usual_limit;
    AUTO(free) bool *is_listed = NEW_ARRAY(bool, sum->shares.count);
    for (size_t listed = 0; listed < MOST_OUTLIERS; listed++) {
        uint32_t largest = NO_INDEX;
        uint64_t most = limit;
        for (uint32_t i = 0; i < sum->shares.count; i++) {
            if (!is_listed[i] && sum->shares.items[i].figures[measure] > most) {
                most = sum->shares.items[i].figures[measure];
                largest = i;
            }
        }
        if (largest == NO_INDEX)
            return;
        is_listed[largest] = true;
        outlier_vector_push(&sum->outliers, (struct outlier){largest, measure, .stack = NO_INDEX});
    }
}

void outliers_find(struct recording *sum)
{
    for (unsigned measure = 0; measure < SHARE_MEASURE_COUNT; measure++)
        find_largest(sum, measure);
}

void outlier_locate(struct outlier *outlier, const struct recording *sum,
                    const struct recording *process)
{
    AUTO(free) uint64_t *own = NEW_ARRAY(uint64_t, sum->stacks.count);
    AUTO(free) uint64_t *all = NEW_ARRAY(uint64_t, sum->stacks.count);
    count_measure(own, sum, process, outlier->measure);
    count_measure(all, sum, sum, outlier->measure);
    size_t other_count = max_u64(outliers_spread(&sum->shares, outlier->measure).count, 2) - 1;
    for (uint32_t stack = 0; stack < sum->stacks.count; stack++) {
        uint64_t others = (all[stack] - own[stack]) / other_count;
        if (own[stack] > others && own[stack] - others > outlier->own_there - outlier->others_there)
            *outlier =
                (struct outlier){outlier->share, outlier->measure, stack, own[stack], others};
    }
}
