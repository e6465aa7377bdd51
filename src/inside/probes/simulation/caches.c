#include "probes/simulation/caches.h"

#include "engine/engine.h"
#include "ledger/writer/private_memory.h"
#include "probes/simulation/block_misses.h"

/* The usual first-level cache has routines of its own, which do not handle what is rare. */
enum {
    USUAL_LINE_SHIFT = 6,
    USUAL_SET_MASK = 63,
    USUAL_WAYS = 8,
    USUAL_TABLE_ENTRIES = 1 << 14,
};

struct processor_model model;

LEAN_INLINE uint32_t *last_level_set(uint64_t line)
{
    const struct cache_model *cache = &model.caches[CACHE_LL];
    return &model.last_level[(line & cache->set_mask) * cache->ways];
}

/* Threads change the last level without a lock. If two meet in one set, a line may be lost. A tag
 * has 32 bits, which tells all addresses apart in a cache whose ways have 32 KB or more. */
LEAN_INLINE bool last_level_misses_line(uint64_t line)
{
    const struct cache_model *cache = &model.caches[CACHE_LL];
    uint32_t *set = last_level_set(line);
    uint32_t wanted = ~(uint32_t)(line >> cache->set_shift), moved = wanted;
    for (uint32_t left = cache->ways; left; left--, set++) {
        uint32_t found = __atomic_load_n(set, __ATOMIC_RELAXED);
        if (found != moved)
            __atomic_store_n(set, moved, __ATOMIC_RELAXED);
        if (found == wanted)
            return false;
        moved = found;
    }
    return true;
}

/* In every cache, a reference that straddles two lines uses both, and misses once at most. */
LEAN_INLINE bool last_level_misses(uint64_t address, unsigned bytes)
{
    unsigned shift = model.caches[CACHE_LL].line_shift;
    uint64_t first = address >> shift, last = (address + bytes - 1) >> shift;
    bool misses = last_level_misses_line(first);
    if (unlikely(last != first))
        misses |= last_level_misses_line(last);
    return misses;
}

LEAN_INLINE void count_miss(struct engine_thread *thread, uint32_t tally, enum packed_place place,
                            bool misses_last_level)
{
    if (!core_is_collecting(thread))
        return;
    struct cost_area *area = area_of_thread(thread);
    uint64_t *own = (uint64_t *)((char *)area + tally);
    uint64_t *recent =
        &area->recent.words[PACKED_WORD_OF(place == PACKED_I1MR ? place : PACKED_D1MR)];
    uint64_t one = place == PACKED_D1MR ? 1 : UINT64_C(1) << PACKED_SHIFT_OF(PACKED_D1MW);
    _Static_assert(PACKED_SHIFT_OF(PACKED_D1MR) == 0 &&
                       PACKED_SHIFT_OF(PACKED_D1MW) == PACKED_SHIFT_OF(PACKED_I1MR),
                   "as `one` has it");
    own[0]++;
    *recent += one;
    if (place == PACKED_I1MR)
        area->recent.words[0] += PACKED_WEIGHT;
    if (misses_last_level) {
        own[1]++;
        *recent += one << PACKED_BITS;
    }
}

LEAN_INLINE enum packed_place place_of(const struct data_reference *reference)
{
    return reference->miss_event == EVENT_D1MR ? PACKED_D1MR : PACKED_D1MW;
}

/* Which way is oldest is anybody's guess, so the choice must not become a branch. */
LEAN_INLINE void keep_older(uint64_t *oldest, uint32_t *victim, const uint64_t *time, uint32_t way)
{
    __asm__("cmp %2, %0; cmova %2, %0; cmova %3, %1"
            : "+&r"(*oldest), "+&r"(*victim)
            : "m"(*time), "r"(way)
            : "cc");
}

/* A way has its entry's distance in bytes, so that one instruction can read a member. */
LEAN_INLINE struct cached_line *line_at(struct cached_line *lines, uint32_t distance)
{
    return (struct cached_line *)((char *)lines + distance);
}

/* Moves the line in the table's entry at @distance to the entry of its way. */
LEAN_INLINE void push_out(struct simulated_core *core, uint32_t *set, uint32_t distance)
{
    uint32_t *way = set;
    while (*way != distance)
        way++;
    *way = (1 + model.table_mask + 1 + (way - core->data_ways)) * sizeof(struct cached_line);
    *line_at(core->data_lines, *way) = *line_at(core->data_lines, distance);
}

LEAN_INLINE bool data_line_misses(struct simulated_core *core, uint64_t line, uint64_t time,
                                  bool is_usual)
{
    const struct cache_model *cache = &model.caches[CACHE_D1];
    struct cached_line *lines = core->data_lines;
    __asm__("" : "+r"(lines)); /* or the compiler works it out again for each way */
    uint64_t address = line << (is_usual ? USUAL_LINE_SHIFT : cache->line_shift);
    uint32_t table_mask = is_usual ? USUAL_TABLE_ENTRIES - 1 : model.table_mask;
    uint32_t distance = (1 + (line & table_mask)) * sizeof *lines;
    struct cached_line *home = line_at(lines, distance);
    if (home->address == address || unlikely(!address)) {
        home->time = time;
        return false;
    }

    /* The line takes the way that it has already, or else the one that was used longest ago. */
    unsigned ways = is_usual ? USUAL_WAYS : cache->ways;
    uint32_t *set = &core->data_ways[(line & (is_usual ? USUAL_SET_MASK : cache->set_mask)) * ways];
    uint64_t oldest = UINT64_MAX;
    uint32_t victim = 0;
    bool misses = true;
#pragma GCC unroll 8
    for (unsigned way = 0; way < ways; way++) {
        const struct cached_line *held = line_at(lines, set[way]);
        if (unlikely(held->address == address)) {
            victim = way;
            misses = false;
            break;
        }
        keep_older(&oldest, &victim, &held->time, way);
    }
    line_at(lines, set[victim])->address = 0;
    if (unlikely(home->address))
        push_out(core, set, distance);
    *home = (struct cached_line){address, time};
    set[victim] = distance;
    return misses;
}

LEAN_INLINE struct reference_outcome refer(struct engine_thread *thread,
                                           const struct data_reference *reference, uint64_t address,
                                           uint64_t time, bool is_usual)
{
    unsigned shift = is_usual ? USUAL_LINE_SHIFT : model.caches[CACHE_D1].line_shift;
    uint64_t line = address >> shift, last = (address + reference->bytes - 1) >> shift;
    bool misses = false;
    for (;; line = last) {
        misses |= data_line_misses(core_of_thread(thread), line, time, is_usual);
        if (likely(line == last))
            break;
    }
    if (!misses)
        return (struct reference_outcome){0, 0};
    bool misses_last = last_level_misses(address, reference->bytes);
    if (!is_usual && model.follows_blocks && core_is_collecting(thread))
        block_misses_count(thread, reference, address, misses_last);
    return (struct reference_outcome){1, misses_last};
}

LEAN struct reference_outcome caches_refer(struct engine_thread *thread,
                                           const struct data_reference *reference, uint64_t address,
                                           uint64_t time)
{
    return refer(thread, reference, address, time, false);
}

LEAN_INLINE void refer_for_group(bool is_usual)
{
    struct engine_thread *thread = lean_thread();
    const struct lean_call *call = lean_call_of(thread);
    /* The real cache is likely to miss too, and can do that meanwhile. */
    __builtin_prefetch((const void *)call->argument);
    uint64_t now = call->counter + core_of_thread(thread)->extra_time;
    for (const struct data_reference *reference = lean_data(call);; reference++) {
        struct reference_outcome outcome = refer(
            thread, reference, call->argument + reference->start, now + reference->tick, is_usual);
        if (outcome.first_level)
            count_miss(thread, reference->tally, place_of(reference), outcome.last_level);
        if (reference->is_last)
            break;
    }
}

LEAN_ROUTINE static void refer_in_any_cache(void)
{
    refer_for_group(false);
}

LEAN_ROUTINE static void refer_in_usual_cache(void)
{
    refer_for_group(true);
}

LEAN_ROUTINE static void refer_once_in_usual_cache(void)
{
    struct engine_thread *thread = lean_thread();
    const struct lean_call *call = lean_call_of(thread);
    const struct data_reference *reference = lean_data(call);
    uint64_t address = call->argument, line = address >> USUAL_LINE_SHIFT;
    __builtin_prefetch((const void *)address);
    __builtin_prefetch(last_level_set(line));
    if (unlikely((address + reference->bytes - 1) >> USUAL_LINE_SHIFT != line)) {
        LEAN_CALL(refer_in_usual_cache);
        return;
    }
    struct simulated_core *core = core_of_thread(thread);
    if (data_line_misses(core, line, call->counter + core->extra_time + reference->tick, true))
        count_miss(thread, reference->tally, place_of(reference), last_level_misses_line(line));
}

LEAN_INLINE void replace_code_line(struct simulated_core *core, uint32_t *set, unsigned ways,
                                   uint32_t number)
{
    uint64_t oldest = core->code_times[set[0]];
    uint32_t victim = 0;
#pragma GCC unroll 8
    for (unsigned way = 1; way < ways; way++)
        keep_older(&oldest, &victim, &core->code_times[set[way]], way);
    core->code_times[set[victim]] = 0;
    set[victim] = number;
}

LEAN_INLINE void fetch(bool is_usual, bool is_one_line)
{
    const struct cache_model *cache = &model.caches[CACHE_I1];
    struct engine_thread *thread = lean_thread();
    struct simulated_core *core = core_of_thread(thread);
    const struct lean_call *call = lean_call_of(thread);
    const struct code_reference *reference = lean_data(call);
    uint64_t line = call->argument >> (is_usual ? USUAL_LINE_SHIFT : cache->line_shift);
    unsigned ways = is_usual ? USUAL_WAYS : cache->ways;
    bool misses = false;
    unsigned count = is_one_line ? 1 : 2; /* Both may be the same line. */
#pragma GCC unroll 2
    for (unsigned i = 0; i < count; i++) {
        uint32_t number = reference->lines[i];
        uint32_t set = (line + i) & (is_usual ? USUAL_SET_MASK : cache->set_mask);
        if (!core->code_times[number]) {
            replace_code_line(core, &core->code_ways[(size_t)set * ways], ways, number);
            misses = true;
        }
        core->code_times[number] = call->counter + core->extra_time + reference->tick;
    }
    if (misses)
        count_miss(thread, reference->tally, PACKED_I1MR,
                   is_usual && is_one_line ? last_level_misses_line(line)
                                           : last_level_misses(call->argument, reference->bytes));
}

LEAN_ROUTINE static void fetch_in_any_cache(void)
{
    fetch(false, false);
}

LEAN_ROUTINE static void fetch_in_usual_cache(void)
{
    fetch(true, false);
}

LEAN_ROUTINE static void fetch_one_line_in_usual_cache(void)
{
    fetch(true, true);
}

static bool has_usual_shape(enum cache_level level)
{
    const struct cache_model *cache = &model.caches[level];
    return cache->line_shift == USUAL_LINE_SHIFT && cache->set_mask == USUAL_SET_MASK &&
           cache->ways == USUAL_WAYS && model.caches[CACHE_LL].line_shift == USUAL_LINE_SHIFT;
}

lean_routine *caches_data_routine(unsigned count)
{
    if (!has_usual_shape(CACHE_D1) || model.follows_blocks)
        return refer_in_any_cache;
    return count == 1 ? refer_once_in_usual_cache : refer_in_usual_cache;
}

lean_routine *caches_fetch_routine(const struct code_reference *reference)
{
    if (!has_usual_shape(CACHE_I1))
        return fetch_in_any_cache;
    return reference->lines[0] == reference->lines[1] ? fetch_one_line_in_usual_cache
                                                      : fetch_in_usual_cache;
}

static uint32_t line_count(enum cache_level level)
{
    return (model.caches[level].set_mask + 1) * model.caches[level].ways;
}

static size_t last_level_bytes(void)
{
    return align_up(line_count(CACHE_LL) * sizeof *model.last_level, PAGE_BYTES);
}

void caches_init(void)
{
    model.widest_bytes = UINT16_MAX;
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++) {
        struct cache_shape shape = model.options.simulation.caches[level];
        uint32_t sets = shape.bytes / shape.line_bytes / shape.ways;
        model.caches[level] = (struct cache_model){__builtin_ctz(shape.line_bytes),
                                                   __builtin_ctz(sets), sets - 1, shape.ways};
        model.widest_bytes = min_u64(model.widest_bytes, shape.line_bytes);
    }
    uint32_t entries = USUAL_TABLE_ENTRIES;
    while (entries < TABLE_SPREAD * line_count(CACHE_D1))
        entries *= 2;
    model.table_mask = entries - 1;
    model.last_level = engine_allocate_huge(last_level_bytes());
}

void caches_empty_last_level(void)
{
    if (model.last_level)
        private_discard(model.last_level, last_level_bytes());
}

void caches_reset(struct engine_thread *thread)
{
    struct simulated_core *core = core_of_thread(thread);
    for (uint32_t *way = core->data_ways; way < core->data_ways + line_count(CACHE_D1); way++) {
        line_at(core->data_lines, *way)->address = 0;
        *way = 0;
    }
    for (uint32_t *way = core->code_ways; way < core->code_ways + line_count(CACHE_I1); way++) {
        core->code_times[*way] = 0;
        *way = 0;
    }
}
