/* What the header of each closure says in a program built with -prof. */
#include "heaps/ghc/names.h"

#include <string.h>

enum {
    /* Places in a closure's header, in a cost-centre stack and in a cost centre. */
    HEADER_STACK = 8,
    HEADER_HISTORY = 16,
    STACK_CENTRE = 8,
    STACK_CALLER = 16,
    CENTRE_LABEL = 8,
    CENTRE_MODULE = 16,
    CENTRE_SOURCE = 24,
    DEEPEST_STACK = 1 << 16,

    /* Under -hb the history is a state, the census of creation and the census of last use. */
    CENSUS_BITS = 30,
    MOST_USER_ERAS = 4096,
};

struct profile {
    struct snapshot *snapshot;
    struct ghc_memory *memory;
    struct strings *strings;
    struct map stacks_by_address;
};

/* A source is "FILE:20:1-38", "FILE:(20,1)-(22,9)" or a remark in angle brackets. */
static uint32_t intern_source(const struct profile *profile, const char *source)
{
    for (const char *colon = source; (colon = strchr(colon, ':')); colon++) {
        unsigned long line = strtoul(colon + 1 + (colon[1] == '('), NULL, 10);
        if (line)
            return strings_format(profile->strings, "%.*s:%lu", (int)(colon - source), source,
                                  line);
    }
    return NO_STRING;
}

static uint32_t add_entry(struct profile *profile, uint64_t stack, uint32_t caller)
{
    const struct target *target = profile->memory->target;
    uint64_t centre = target_word(target, stack + STACK_CENTRE);
    char label[512], module[512], source[1024];
    ghc_read_text(target, target_word(target, centre + CENTRE_LABEL), label, sizeof label);
    ghc_read_text(target, target_word(target, centre + CENTRE_MODULE), module, sizeof module);
    ghc_read_text(target, target_word(target, centre + CENTRE_SOURCE), source, sizeof source);
    if (!label[0])
        return NO_INDEX;
    /* The runtime's own, such as MAIN and SYSTEM, are in modules of the same names. */
    uint32_t name = strcmp(source, "<built-in>") == 0
                        ? strings_intern(profile->strings, label)
                        : strings_format(profile->strings, "%s.%s", module, label);
    struct cost_centre entry = {name, intern_source(profile, source), caller};
    return cost_centre_vector_push(&profile->snapshot->cost_centres, entry);
}

/* The map holds each index plus one, so that NO_INDEX can be stored. */
static uint32_t intern_stack(struct profile *profile, uint64_t stack)
{
    SCOPED(u64_vector_deinit) struct u64_vector unknown = {0};
    uint32_t known = 0;
    for (; stack && unknown.count < DEEPEST_STACK &&
           (known = map_find(&profile->stacks_by_address, stack, 0)) == NO_INDEX;
         stack = target_word(profile->memory->target, stack + STACK_CALLER))
        u64_vector_push(&unknown, stack);
    uint32_t entry = known == NO_INDEX ? NO_INDEX : known - 1;
    while (unknown.count--) {
        entry = add_entry(profile, unknown.items[unknown.count], entry);
        map_intern(&profile->stacks_by_address, unknown.items[unknown.count], 0, entry + 1);
    }
    return entry;
}

/* GHC records no use of the runtime's own objects and of mutable ones: it calls them inherently
 * used. */
static bool has_biography(uint32_t type)
{
    return (type < GHC_RET_BCO && type != GHC_BCO) || type == GHC_BLACKHOLE ||
           type == GHC_BLOCKING_QUEUE || type == GHC_CONTINUATION;
}

static uint32_t census_at(uint64_t history, unsigned shift)
{
    return history >> shift & ((1U << CENSUS_BITS) - 1);
}

static bool is_used(uint64_t history)
{
    return history >> (2 * CENSUS_BITS) == 1;
}

/* Code from GHC 9.10 puts the user's era where an unused closure has no last use. */
static bool is_biography(uint64_t history)
{
    uint32_t created = census_at(history, CENSUS_BITS), last_use = census_at(history, 0);
    return created &&
           (is_used(history) ? last_use >= created
                             : history - ((uint64_t)created << CENSUS_BITS) < MOST_USER_ERAS);
}

static bool is_era(uint64_t history)
{
    return history - 1 < 1U << CENSUS_BITS;
}

static uint32_t *new_column(const struct join *join, struct u32_vector *column, uint32_t fill)
{
    size_t count = heap_graph_count(&join->snapshot->graph);
    u32_vector_reserve(column, count);
    while (column->count < count)
        column->items[column->count++] = fill;
    return column->items + join->first;
}

static void add_uses(const struct join *join, struct ghc_memory *memory)
{
    struct snapshot *snapshot = join->snapshot;
    uint32_t *uses = new_column(join, &snapshot->object_uses, USE_UNKNOWN);
    uint32_t *last_uses = new_column(join, &snapshot->object_last_uses, NO_INDEX);
    for (uint32_t i = 0; i < join->count; i++) {
        uint64_t history = ghc_word(memory, join->addresses[i] + HEADER_HISTORY);
        if (!has_biography(ghc_type_of(memory, join->addresses[i])))
            continue;
        uses[i] = is_used(history) ? USE_USED : USE_UNUSED;
        last_uses[i] = is_used(history) ? census_at(history, 0) : NO_INDEX;
        if (is_biography(history))
            snapshot->ldv_census = max_u64(snapshot->ldv_census,
                                           census_at(history, is_used(history) ? 0 : CENSUS_BITS));
    }
}

static void add_eras(const struct join *join, struct ghc_memory *memory)
{
    uint32_t *eras = new_column(join, &join->snapshot->object_eras, NO_INDEX);
    for (uint32_t i = 0; i < join->count; i++) {
        uint64_t history = ghc_word(memory, join->addresses[i] + HEADER_HISTORY);
        eras[i] = is_era(history) ? history : NO_INDEX;
    }
}

/* The runtime's flags cannot be found in a stripped program. But the history is zero or left-over
 * memory unless a flag asks for it, so the closures themselves say which one was given. */
void ghc_add_profile(const struct join *join, struct ghc_memory *memory, struct strings *strings)
{
    struct profile profile = {join->snapshot, memory, strings, {0}};
    uint32_t *costs = new_column(join, &join->snapshot->object_costs, NO_INDEX);
    uint64_t with_biography = 0, with_era = 0;
    for (uint32_t i = 0; i < join->count; i++) {
        costs[i] = intern_stack(&profile, ghc_word(memory, join->addresses[i] + HEADER_STACK));
        uint64_t history = ghc_word(memory, join->addresses[i] + HEADER_HISTORY);
        with_biography += is_biography(history);
        with_era += is_era(history);
    }
    map_deinit(&profile.stacks_by_address);
    uint64_t nearly_all = join->count * UINT64_C(9) / 10;
    if (with_biography > nearly_all)
        add_uses(join, memory);
    else if (with_era > nearly_all && memory->layout->version >= 910)
        add_eras(join, memory);
}
