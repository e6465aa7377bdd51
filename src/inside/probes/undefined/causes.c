#include "probes/undefined/causes.h"

enum {
    TRIALS_MAX = 20
};

struct cause_search {
    struct rule_run *run;
    struct register_origins *origins;
    /* By operand, a bit for each undefined byte of a source, and of a result that has no origin. */
    uint64_t given[RULE_OPERANDS_MAX], wanted[RULE_OPERANDS_MAX];
    bool wants_conditions;
};

static struct byte_origin origin_of_source(const struct cause_search *search, unsigned operand,
                                           unsigned byte)
{
    const struct operand_use *use = &search->run->rule->operands[operand];
    if (use->file == OPERAND_MEMORY)
        return origin_of_byte(search->run->loaded[use->number], byte);
    return origin_of_byte(causes_of_register(search->origins, use), use->offset + byte);
}

static uint64_t lane_around(unsigned byte)
{
    return UINT64_C(15) << align_down(byte, LANE_BYTES);
}

/* For the lanes of a result in which one of @bytes still wants an origin. */
static void settle(struct cause_search *search, unsigned operand, uint64_t bytes,
                   struct byte_origin origin)
{
    for (uint64_t *wanted = &search->wanted[operand]; *wanted & bytes;) {
        unsigned byte = __builtin_ctzll(*wanted & bytes);
        search->run->made[operand][byte / LANE_BYTES] = origin_pinned(origin);
        *wanted &= ~lane_around(byte);
    }
}

static void settle_by_place(struct cause_search *search, unsigned operand)
{
    unsigned count = search->run->rule->operand_count;
    for (uint64_t left = search->wanted[operand]; left;) {
        unsigned byte = __builtin_ctzll(left), source = 0;
        left &= ~lane_around(byte);
        while (source < count && !(search->given[source] >> byte & 1))
            source++;
        if (source == count)
            continue;
        search->run->made[operand][byte / LANE_BYTES] =
            origin_plus(origin_of_source(search, source, byte), -(int)(byte % LANE_BYTES));
        search->wanted[operand] &= ~lane_around(byte);
    }
}

static bool is_settled(const struct cause_search *search)
{
    for (unsigned i = 0; i < search->run->rule->operand_count; i++)
        if (search->wanted[i])
            return false;
    return !search->wants_conditions;
}

/* Applies the rule again with only @bytes of one source undefined, to see what they reach. */
static void try_bytes(struct cause_search *search, unsigned source, uint64_t bytes)
{
    struct rule_run *run = search->run;
    const struct rule *rule = run->rule;
    struct rule_bits sources, results;
    sources.opmask = sources.conditions = sources.x87_status = 0;
    for (unsigned i = 0; i < rule->operand_count; i++)
        for (unsigned word = 0; word == 0 || 8 * word < rule->operands[i].bytes; word++)
            sources.operands[i].words[word] = 0;
    for (uint64_t left = bytes; left; left &= left - 1)
        sources.operands[source].bytes[__builtin_ctzll(left)] =
            run->sources.operands[source].bytes[__builtin_ctzll(left)];
    rule_apply(rule, &run->values, &sources, &results);

    struct byte_origin origin = origin_of_source(search, source, __builtin_ctzll(bytes));
    for (unsigned i = 0; i < rule->operand_count; i++)
        if (search->wanted[i])
            settle(search, i, undefined_bytes(&results.operands[i], rule->operands[i].bytes),
                   origin);
    if (search->wants_conditions && (results.conditions & run->results.conditions)) {
        run->of_conditions = origin_pinned(origin);
        search->wants_conditions = false;
    }
}

static void settle_by_trial(struct cause_search *search)
{
    const struct rule *rule = search->run->rule;
    unsigned trials = 0;
    for (unsigned source = 0; source < rule->operand_count; source++) {
        for (uint64_t left = search->given[source]; left && trials++ < TRIALS_MAX;) {
            uint64_t bytes =
                left &
                (rule->operands[source].bytes <= 8 ? -left : lane_around(__builtin_ctzll(left)));
            try_bytes(search, source, bytes);
            if (is_settled(search))
                return;
            left &= ~bytes;
        }
    }
}

/* What no trial has explained comes from a condition or a mask, or from several sources at once. */
static struct byte_origin last_resort(const struct cause_search *search)
{
    const struct rule_run *run = search->run;
    if (run->sources.conditions & run->rule->conditions_read)
        return search->origins->conditions;
    for (unsigned i = 0; i < run->rule->operand_count; i++)
        if (search->given[i])
            return origin_of_source(search, i, __builtin_ctzll(search->given[i]));
    uint64_t masks = run->rule->reads >> SET_MASKS & UINT8_MAX;
    return run->sources.opmask && masks ? search->origins->masks[__builtin_ctzll(masks)][0]
                                        : search->origins->conditions;
}

void causes_find(struct rule_run *run, struct register_origins *origins)
{
    const struct rule *rule = run->rule;
    struct cause_search search;
    search.run = run;
    search.origins = origins;
    search.wants_conditions = run->results.conditions && (rule->writes & SET_BIT(SET_FLAGS));
    run->of_conditions = origins->conditions;
    unsigned source_count = 0;
    bool has_several_bytes = false;
    for (unsigned i = 0; i < rule->operand_count; i++) {
        const struct operand_use *use = &rule->operands[i];
        bool is_source = use->reads || (use->writes && use->file == OPERAND_MEMORY);
        search.given[i] = is_source && use->file != OPERAND_IMMEDIATE
                              ? undefined_bytes(&run->sources.operands[i], use->bytes)
                              : 0;
        search.wanted[i] = use->writes ? undefined_bytes(&run->results.operands[i], use->bytes) : 0;
        source_count += search.given[i] != 0;
        has_several_bytes |= search.given[i] & (search.given[i] - 1);
    }
    /* A cmov takes only one side. */
    if (rule->keeps_places && (source_count < 2 || !rule->conditions_read))
        for (unsigned i = 0; i < rule->operand_count; i++)
            settle_by_place(&search, i);
    if (is_settled(&search))
        return;
    if (source_count > 1 || has_several_bytes)
        settle_by_trial(&search);
    struct byte_origin origin = last_resort(&search);
    for (unsigned i = 0; i < rule->operand_count; i++)
        settle(&search, i, UINT64_MAX, origin);
    if (search.wants_conditions)
        run->of_conditions = origin_pinned(origin);
}
