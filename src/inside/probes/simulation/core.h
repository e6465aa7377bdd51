/* The simulated processor: a core for each thread, and one last-level cache that they share.
 *
 * A first-level cache keeps the time of each line's last use, in instructions. So a hit in any way
 * is one test and one store, and only a miss has to look at the whole set. */
#pragma once

#include "engine/code/lean.h"
#include "engine/code/ops.h"
#include "ledger/layout/miss_layout.h"
#include "probes/calls/calls_modules.h"
#include "probes/calls/calls_stack.h"

enum {
    /* The data cache's table has this many entries for each line, so few lines want the same one.
     */
    TABLE_SPREAD = 8,
    CODE_LINES_MAX = 1 << 21,
    BRANCH_ADDRESSES = 128,
    BRANCH_HISTORIES = 128,
    BRANCH_TARGETS = 512,
    MISS_ROW_BUCKETS = 2 * MISS_ROWS_MAX,
};

struct cached_line {
    uint64_t address; /* or 0 if the entry is free */
    uint64_t time;
};

/** It follows the thread's area of counters. Zeros are empty caches and an untrained predictor. */
struct simulated_core {
    uint64_t extra_time; /* it keeps the time going while the clock stands, outside collection */
    bool has_miss_rows;
    uint64_t targets[BRANCH_TARGETS];
    uint8_t counters[BRANCH_ADDRESSES * BRANCH_HISTORIES];

    /* Set by set, the entry of `data_lines` or `code_times` that each way holds. Entry 0 is always
     * empty. The former are counted in bytes. */
    uint32_t data_ways[FIRST_LEVEL_LINES_MAX], code_ways[FIRST_LEVEL_LINES_MAX];
    /* After that one comes a table by address, which added code tests. Then each way has an entry,
     * for a line that another has pushed out of the table. */
    _Alignas(16) struct cached_line data_lines[1 + (TABLE_SPREAD + 1) * FIRST_LEVEL_LINES_MAX];
    /* Each line of code has a number from its translation. Its time is 0 unless it is cached. */
    uint64_t code_times[CODE_LINES_MAX];

    uint32_t miss_row_buckets[MISS_ROW_BUCKETS]; /* a row plus one */
};

struct cache_model {
    uint32_t line_shift, set_shift, set_mask, ways;
};

/** Fixed before the program starts. */
extern struct processor_model {
    struct calls_options options;
    struct cache_model caches[CACHE_LEVEL_COUNT];
    bool follows_blocks;
    uint32_t table_mask;
    uint32_t widest_bytes; /* the shortest line: a longer access is taken to end there */
    uint32_t *last_level;  /* each set has the tags of its lines, the latest first */
} model;

/** A member of the running thread's core, for added code. */
#define OP_CORE(member)                                                                   \
    op_sized(op_own(COST_SIMULATED_AREA_BYTES + offsetof(struct simulated_core, member)), \
             sizeof(((struct simulated_core *)0)->member))

static inline struct op_value op_recent(unsigned word)
{
    return op_own((int64_t)(offsetof(struct cost_area, recent) + word * sizeof(uint64_t)));
}

LEAN_INLINE struct cost_area *area_of_thread(struct engine_thread *thread)
{
    return (struct cost_area *)((char *)thread + THREAD_PROBE_OFFSET);
}

LEAN_INLINE struct simulated_core *core_of_thread(struct engine_thread *thread)
{
    return (struct simulated_core *)((char *)area_of_thread(thread) + COST_SIMULATED_AREA_BYTES);
}

LEAN_INLINE bool core_is_collecting(struct engine_thread *thread)
{
    return !calls_are_limited || ((struct calls_thread *)area_of_thread(thread))->is_collecting;
}
