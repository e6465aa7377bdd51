/* What `usage` keeps in the ledger, and the sums that both the process and dowse make of it. Time
 * is counted in instructions. Freestanding. */
#pragma once

#include <stdatomic.h>

#include "ledger/layout/kinds.h"

enum {
    USAGE_UNIT_BYTES = 64,
    USAGE_COUNTED_BYTES_MAX = 1024,        /* larger blocks have no counts for each offset */
    USAGE_REQUESTED_BYTES_MAX = 25 * 1024, /* unless the program asks, and they are within this */
    USAGE_LEAST_TAILED_BYTES = 256,        /* smaller blocks are taken to be used to their end */
    USAGE_MOMENTS = 128,
};

struct usage_options {
    bool counts_copies;
    enum usage_subject subject;
};

struct usage_section {
    _Atomic uint64_t instructions; /* each thread adds its own now and then */
    uint64_t peak_instructions;
};

struct usage_site {
    uint64_t first_bytes_plus_one; /* the size of the site's first block */
    uint16_t has_mixed_sizes;      /* another block had another size */
    uint8_t has_requested_counts;  /* for the offsets of a large block */
    uint8_t was_mixed;             /* before a fork, so the blocks inherited may differ */
    /* Inherited by a fork and not touched since. These have no slots yet. */
    uint32_t dormant_blocks;
    uint64_t dormant_bytes;
};

static inline uint32_t usage_most_counted_bytes(const struct usage_site *site)
{
    return site->has_requested_counts ? USAGE_REQUESTED_BYTES_MAX : USAGE_COUNTED_BYTES_MAX;
}

/** One for each slot of the heap. */
struct usage_slot {
    uint64_t start;
    uint64_t used_bytes; /* no access has ended beyond this; 0 until the first */
    uint64_t last_time, last_frame;
    uint32_t site;          /* 0 while the slot is free */
    uint32_t counted_bytes; /* the size, if its offsets are counted; else 0 */
    uint64_t size_bytes, born_time, first_time;
};

/** What one thread did to the blocks of one site. It takes up `units` items of its array. */
struct usage_tally {
    uint64_t bytes[2]; /* read, and written */
    uint32_t site;     /* 0 in a `struct usage_course` */
    uint32_t units;
    uint64_t lifetime;
    __uint128_t phases[PHASE_COUNT], unused_tail; /* bytes times time */
    uint64_t moved_bytes, small_growths;          /* by realloc */
    /* Of the block that dragged most. A block that is still live has no `freed_site`. */
    __uint128_t worst_drag;
    uint64_t last_frame;
    uint32_t freed_site, counted_bytes;
    /* For each offset and the end: the reads and the writes that begin there, less those that have
     * just ended. */
    uint32_t steps[][2];
};

/** One thread's share of the whole heap's course. Moment N is the time N << shift. */
struct usage_course {
    uint64_t unused[2];
    uint32_t site, units;
    uint32_t shift;
    uint64_t changes[USAGE_MOMENTS + 1][PHASE_COUNT]; /* in bytes, since the moment before */
};

static inline void usage_course_halve(struct usage_course *course)
{
    for (unsigned i = 1; i <= USAGE_MOMENTS; i++)
        for (unsigned phase = 0; phase < PHASE_COUNT; phase++)
            course->changes[i][phase] = 2 * i <= USAGE_MOMENTS ? course->changes[2 * i - 1][phase] +
                                                                     course->changes[2 * i][phase]
                                                               : 0;
    course->shift++;
}

static inline uint64_t usage_course_moment(const struct usage_course *course, uint64_t time)
{
    return time ? ((time - 1) >> course->shift) + 1 : 0;
}

static inline void usage_course_reach(struct usage_course *course, uint64_t time)
{
    while (usage_course_moment(course, time) > USAGE_MOMENTS)
        usage_course_halve(course);
}

static inline void usage_add_phase(struct usage_tally *tally, struct usage_course *course,
                                   enum phase phase, struct range time, uint64_t bytes)
{
    tally->phases[phase] += (__uint128_t)bytes * range_size(time);
    course->changes[usage_course_moment(course, time.start)][phase] += bytes;
    course->changes[usage_course_moment(course, time.end)][phase] -= bytes;
}

/** Adds the life of a block that ends at @now. Returns whether it is the worst that drags so far.
 *  The clocks of two threads are a little apart, so times may be out of order. */
static inline bool usage_add_life(struct usage_tally *tally, struct usage_course *course,
                                  const struct usage_slot *slot, uint64_t now)
{
    uint64_t born = min_u64(slot->born_time, now), bytes = slot->size_bytes;
    usage_course_reach(course, now);
    tally->lifetime += now - born;
    if (!slot->used_bytes) {
        usage_add_phase(tally, course, PHASE_VOID, (struct range){born, now}, bytes);
        return false;
    }
    uint64_t first = min_u64(max_u64(slot->first_time, born), now);
    uint64_t last = min_u64(max_u64(slot->last_time, first), now);
    usage_add_phase(tally, course, PHASE_LAG, (struct range){born, first}, bytes);
    usage_add_phase(tally, course, PHASE_USE, (struct range){first, last}, bytes);
    usage_add_phase(tally, course, PHASE_DRAG, (struct range){last, now}, bytes);
    if (slot->used_bytes <= bytes / 2)
        tally->unused_tail += (__uint128_t)(bytes - slot->used_bytes) * (now - born);
    __uint128_t drag = (__uint128_t)bytes * (now - last);
    if (drag <= tally->worst_drag)
        return false;
    tally->worst_drag = drag;
    tally->last_frame = slot->last_frame;
    tally->freed_site = 0;
    return true;
}
