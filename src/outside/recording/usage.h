/* What `dowse usage` found out about the blocks of a site, and of the whole heap. Time is counted
 * in the instructions of all threads. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/kinds.h"

static inline const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_COUNT] = {"lag", "use", "drag", "void"};
    return names[phase];
}

struct usage {
    uint64_t read_bytes, written_bytes;
    uint64_t moved_bytes;   /* by realloc; part of both of those, and no use */
    uint64_t small_growths; /* reallocs that add less than an eighth */
    uint64_t lifetime;      /* summed over its blocks */
    /* In bytes times instructions. The tail is that of blocks whose second half is never used. */
    double phases[PHASE_COUNT], unused_tail;
    /* The block that dragged most: stacks plus one, or 0. It may never have been freed. */
    double worst_drag;
    uint32_t last_use_plus_one, freed_plus_one;
};

static inline double usage_whole(const struct usage *usage)
{
    return usage->phases[PHASE_LAG] + usage->phases[PHASE_USE] + usage->phases[PHASE_DRAG] +
           usage->phases[PHASE_VOID];
}

static inline void usage_add(struct usage *sum, const struct usage *more)
{
    sum->read_bytes += more->read_bytes;
    sum->written_bytes += more->written_bytes;
    sum->moved_bytes += more->moved_bytes;
    sum->small_growths += more->small_growths;
    sum->lifetime += more->lifetime;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        sum->phases[phase] += more->phases[phase];
    sum->unused_tail += more->unused_tail;
    if (more->worst_drag > sum->worst_drag) {
        sum->worst_drag = more->worst_drag;
        sum->last_use_plus_one = more->last_use_plus_one;
        sum->freed_plus_one = more->freed_plus_one;
    }
}

/** Bytes that are each read and written equally often, in all the blocks from one stack. A stack
 * has such rows, for all of a block, if its blocks are small, of one size, and used at all. */
struct offset_use {
    uint32_t stack;
    uint32_t offset, bytes;
    uint64_t reads, writes;
    uint32_t type, field; /* strings, or NO_STRING; padding has a type and no field */
};

struct usage_moment {
    uint64_t time;
    uint64_t bytes[PHASE_COUNT];
};

DEFINE_VECTOR(offset_use_vector, struct offset_use)
DEFINE_VECTOR(usage_moment_vector, struct usage_moment)

struct heap_usage {
    bool is_counted;
    uint64_t instructions, peak_time;
    struct offset_use_vector offsets;  /* by stack, then by offset */
    struct usage_moment_vector course; /* oldest first */
};

/** The places in `offsets` of the rows of @stack. */
static inline struct range usage_offsets_of(const struct heap_usage *usage, uint32_t stack)
{
    size_t first = LOWER_BOUND(i, usage->offsets.count, usage->offsets.items[i].stack < stack);
    struct range rows = {first, first};
    while (rows.end < usage->offsets.count && usage->offsets.items[rows.end].stack == stack)
        rows.end++;
    return rows;
}
