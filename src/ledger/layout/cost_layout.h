/* The file in which a process under `dowse calls` counts, beside its ledger: a header, a list of
 * records that say what each counter is for, and an area of counters for each thread.
 *
 * A *slot* is an offset that means the same in every thread's area. The file is sparse. */
#pragma once

#include <stdatomic.h>

#include "ledger/layout/collection_layout.h"
#include "ledger/layout/packed_counts.h"

#define COSTS_PREFIX "costs." /* then `file_number` */

struct calls_options {
    struct collection_options collection;

    /* These are for the probe that simulates. */
    struct simulation simulation;
    bool updates_are_writes; /* as in Callgrind; to Cachegrind, `add %eax, (%rdi)` is a read */
};

struct calls_section {
    uint32_t file_number;
    uint32_t has_had_requests; /* of callgrind.h or cachegrind.h */
    struct simulation simulation;
};

enum {
    COST_BLOCK_INSTRUCTIONS = 32,
    COST_SIMULATED_INSTRUCTIONS = COST_BLOCK_INSTRUCTIONS / 2,
    COST_RECORDS_MAX = 1 << 22,
    COST_AREAS_MAX = 4096,
    COST_ANSWERS_MAX = 1 << 16,
    COST_BUCKETS = 1 << 16,
};

enum cost_kind {
    COST_BLOCK = 1,  /* its slot counts how often all of its instructions ran */
    COST_SITE,       /* a call, or a jump that may be one; its slot is a `struct cost_edge` */
    COST_FUNCTION,   /* an entry; its slot is a byte that is set while a call of it lasts */
    COST_EVENTS,     /* an instruction; its slot counts an event and the next one in their order */
    COST_ALLOCATION, /* a frame of an allocation's stack: see miss_layout.h */
};

/** The references that an instruction makes whenever it runs. */
enum cost_use {
    USES_READ = 1,
    USES_WRITE = 2,
    USES_CONDITION = 4,
    USES_TARGET = 8,
};

struct cost_record {
    uint64_t frame; /* from ledger_frame */
    uint32_t slot;
    uint8_t kind;
    uint8_t count; /* of instructions */
    /* Four bits each, the low ones first. In a simulation a block is half as long, and the second
     * half has each instruction's uses. For COST_EVENTS, the first is the event. */
    uint8_t lengths[COST_BLOCK_INSTRUCTIONS / 2];
};

static inline unsigned cost_record_length(const struct cost_record *record, unsigned index)
{
    return record->lengths[index / 2] >> (index % 2 * 4) & 15;
}

static inline unsigned cost_record_uses(const struct cost_record *record, unsigned index)
{
    return cost_record_length(record, COST_SIMULATED_INSTRUCTIONS + index);
}

static inline void cost_uses_add(struct simulated_counts *sum, unsigned uses, uint64_t times)
{
    SIMULATED(*sum, EVENT_DR) += uses & USES_READ ? times : 0;
    SIMULATED(*sum, EVENT_DW) += uses & USES_WRITE ? times : 0;
    SIMULATED(*sum, EVENT_BC) += uses & USES_CONDITION ? times : 0;
    SIMULATED(*sum, EVENT_BI) += uses & USES_TARGET ? times : 0;
}

/** Calls from one site to one function. A site's slot holds the edge to the first function that it
 *  called; its other edges come after `slots_end`. */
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

/** What every edge is in a simulation. Its inclusive events are `events` plus `recent`.
 *
 *  Twelve full counts would be too many to take away at each call and add at each return. So a
 *  thread's time is cut into *periods*, whose events fit its packed `recent`, and a call does that
 *  with those. A call that outlasts its period becomes *old*, and does it with `running` too. */
struct simulated_edge {
    _Alignas(16) struct cost_edge edge;
    struct packed_counts recent; /* they are unpacked once they have PACKED_DUE */
    uint8_t is_old;              /* and so it will have that bit at the return */
    struct simulated_counts events;
};

/** Empties `recent`, after the thread's own has been added to it at a call's end. */
static inline void simulated_edge_unpack(struct simulated_edge *edge,
                                         const struct simulated_counts *running)
{
    if (edge->is_old) {
        edge->recent.words[0] -= PACKED_DUE;
        simulated_counts_add(&edge->events, running);
    }
    packed_counts_unpack(&edge->recent, &edge->events);
    edge->recent = (struct packed_counts){0};
    edge->is_old = false;
}

/** The sizes that depend on whether there is a simulation. */
struct cost_geometry {
    uint32_t counter_bytes, edge_bytes;
    uint32_t slots_end, edges_end, area_bytes;
};

enum {
    COST_AREA_BYTES = 64 << 20,
    COST_SIMULATED_AREA_BYTES = 256 << 20,
    COST_SIMULATED_EDGES_END = 224 << 20,
};

static inline struct cost_geometry cost_geometry_of(const struct simulation *simulation)
{
    if (simulation->parts)
        return (struct cost_geometry){2 * sizeof(uint64_t), sizeof(struct simulated_edge),
                                      COST_SIMULATED_AREA_BYTES / 4 * 3, COST_SIMULATED_EDGES_END,
                                      COST_SIMULATED_AREA_BYTES};
    return (struct cost_geometry){sizeof(uint64_t), sizeof(struct cost_edge),
                                  COST_AREA_BYTES / 4 * 3, COST_AREA_BYTES, COST_AREA_BYTES};
}

static inline uint32_t cost_slot_bytes(struct cost_geometry geometry, enum cost_kind kind)
{
    return kind == COST_SITE ? geometry.edge_bytes : geometry.counter_bytes;
}

static inline uint32_t cost_extra_edges_max(struct cost_geometry geometry)
{
    return (geometry.edges_end - geometry.slots_end) / geometry.edge_bytes;
}

/** The start of a thread's area. */
struct cost_area {
    uint8_t private_page[PAGE_BYTES]; /* not mapped from the file */
    /* One more than the instructions that the thread had run when it was last in the engine. While
     * it runs the program's code, a register has the clock. */
    uint64_t clock;
    uint32_t tid; /* 0 if several threads have counted here, one after another */
    uint32_t thread_count, extra_edge_count, miss_row_count;
    char name[16];
    struct simulated_edge no_edge;   /* takes what is not to be counted */
    struct simulated_edge root_edge; /* the site of calls by the kernel: the start, and signals */
    struct simulated_counts running; /* the thread's events before this period */
    struct packed_counts recent;     /* and in it, from PACKED_START */
    uint8_t history;       /* of the simulated branches, here because it is used with those */
    uint64_t period_start; /* in instructions */
    uint32_t buckets[COST_BUCKETS];
};

/** All the simulated events of the area's threads. */
static inline struct simulated_counts cost_area_running(const struct cost_area *area)
{
    struct simulated_counts running = area->running;
    struct packed_counts recent = area->recent;
    recent.words[0] -= PACKED_START;
    packed_counts_unpack(&recent, &running);
    return running;
}

enum {
    COST_NO_EDGE = offsetof(struct cost_area, no_edge),
    COST_ROOT_SITE = offsetof(struct cost_area, root_edge),
    COST_FIRST_SLOT = sizeof(struct cost_area),
};

struct cost_file {
    _Atomic uint32_t record_count, area_count;
    /* dowse's answer to LETTER_MODULE: entries of functions, with their triggers. */
    uint32_t answer_count;
    uint64_t answers[COST_ANSWERS_MAX];
    struct cost_record records[COST_RECORDS_MAX]; /* in the order of their slots */
};

/** The bytes that come before the areas. */
static inline uint64_t cost_head_bytes(void)
{
    return align_up(sizeof(struct cost_file), PAGE_BYTES);
}

static inline uint64_t cost_area_offset(struct cost_geometry geometry, uint32_t area)
{
    return cost_head_bytes() + (uint64_t)area * geometry.area_bytes;
}
