/* The file in which a process under `dowse calls` counts, beside its ledger: a header, a list of
 * records that say what each counter is for, and an area of counters for each thread.
 *
 * A *slot* is an offset that means the same in every thread's area. The file is sparse. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

#define COSTS_PREFIX "costs." /* then `file_number` */

struct calls_options {
    bool limits_collection; /* count only within the functions that dowse names */
};

struct calls_section {
    uint32_t file_number;
};

enum {
    COST_BLOCK_INSTRUCTIONS = 32,
    COST_RECORDS_MAX = 1 << 22,
    COST_AREAS_MAX = 4096,
    COST_ANSWERS_MAX = 1 << 16,
    COST_BUCKETS = 1 << 16,
};

enum cost_kind {
    COST_BLOCK = 1, /* its slot counts how often all of its instructions ran */
    COST_SITE,      /* a call, or a jump that may be one; its slot is a `struct cost_edge` */
    COST_FUNCTION,  /* an entry; its slot is a byte that is set while a call of it lasts */
};

struct cost_record {
    uint64_t frame; /* from ledger_frame */
    uint32_t slot;
    uint8_t kind;
    uint8_t count;                                /* of instructions */
    uint8_t lengths[COST_BLOCK_INSTRUCTIONS / 2]; /* four bits each, the low ones first */
};

static inline unsigned cost_record_length(const struct cost_record *record, unsigned index)
{
    return record->lengths[index / 2] >> (index % 2 * 4) & 15;
}

/** Calls from one site to one function. A site's slot holds the edge to the first function that it
 *  called; its other edges come after COST_SLOTS_END. */
struct cost_edge {
    uint64_t calls;
    /* Only a call that finds its function not yet active counts here. It subtracts the thread's
     * clock and its return adds it, so while a call lasts, this is negative. */
    int64_t inclusive;
    uint32_t callee, site; /* slots */
    uint64_t recursive_calls;
    uint64_t stub_instructions; /* of the site: spent in .plt on the way to any function */
    uint32_t next;              /* in its bucket */
    uint8_t unused;
};

static inline uint32_t cost_slot_bytes(enum cost_kind kind)
{
    return kind == COST_SITE ? sizeof(struct cost_edge) : sizeof(uint64_t);
}

/** The start of a thread's area. */
struct cost_area {
    uint8_t private_page[PAGE_BYTES]; /* not mapped from the file */
    /* One more than the instructions that the thread had run when it was last in the engine. While
     * it runs the program's code, a register has the clock. */
    uint64_t clock;
    uint32_t tid; /* 0 if several threads have counted here, one after another */
    uint32_t thread_count, extra_edge_count;
    char name[16];
    struct cost_edge no_edge;   /* takes what is not to be counted */
    struct cost_edge root_edge; /* the site of calls by the kernel: the start, and signals */
    uint32_t buckets[COST_BUCKETS];
};

enum {
    COST_NO_EDGE = offsetof(struct cost_area, no_edge),
    COST_ROOT_SITE = offsetof(struct cost_area, root_edge),
    COST_FIRST_SLOT = sizeof(struct cost_area),
    COST_SLOTS_END = 48 << 20,
    COST_AREA_BYTES = 64 << 20,
    COST_EXTRA_EDGES_MAX = (COST_AREA_BYTES - COST_SLOTS_END) / sizeof(struct cost_edge),
};

struct cost_file {
    _Atomic uint32_t record_count, area_count;
    /* dowse's answer to LETTER_MODULE: entries of functions to collect in. */
    uint32_t answer_count;
    uint64_t answers[COST_ANSWERS_MAX];
    struct cost_record records[COST_RECORDS_MAX]; /* in the order of their slots */
};

static inline uint64_t cost_area_offset(uint32_t area)
{
    return align_up(sizeof(struct cost_file), PAGE_BYTES) + (uint64_t)area * COST_AREA_BYTES;
}
