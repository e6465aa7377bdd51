/* Reads the counts of a process under `dowse calls`, while it runs or after it is gone. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/miss_layout.h"
#include "ledger/reader/reader.h"

/** Each instruction of a record ran @count times. */
struct cost_count {
    uint32_t record, thread;
    uint64_t count;
};

/** One thread's count of a simulated event at the one instruction of a record. */
struct cost_tally {
    uint32_t record, thread;
    enum cost_event event;
    uint64_t count;
};

struct cost_call {
    uint32_t site, callee; /* records; the site is NO_INDEX for the kernel */
    uint32_t thread;
    uint64_t calls, recursive_calls, inclusive;
    struct simulated_counts events; /* inclusive too */
};

/** One thread's count of an `enum cost_extra`. */
struct cost_extra_count {
    uint32_t site;  /* a record */
    uint32_t other; /* the record of a jump's target, or of a callee; else NO_INDEX */
    uint32_t thread, kind;
    uint64_t count;
};

struct cost_miss {
    struct miss_row row;     /* its `site` is a record here, and not a slot */
    uint32_t thread, number; /* the second counts the thread's rows */
};

struct cost_thread {
    uint32_t tid;
    char name[16];
};

DEFINE_VECTOR(cost_count_vector, struct cost_count)
DEFINE_VECTOR(cost_miss_vector, struct cost_miss)
DEFINE_VECTOR(cost_tally_vector, struct cost_tally)
DEFINE_VECTOR(cost_call_vector, struct cost_call)
DEFINE_VECTOR(cost_extra_count_vector, struct cost_extra_count)
DEFINE_VECTOR(cost_thread_vector, struct cost_thread)

/** All that is not zero, in the order of the threads. Every index is in range. */
struct cost_copy {
    struct simulation simulation;
    struct cost_geometry geometry;
    struct cost_record *records;
    uint32_t record_count;
    struct cost_thread_vector threads;
    struct cost_count_vector counts;
    struct cost_tally_vector tallies; /* besides the uses that each count of a block stands for */
    struct cost_call_vector calls;
    struct cost_extra_count_vector extras;

    /* With SIMULATES_BY_SITE. */
    struct cost_miss_vector misses;
    struct allocation_totals *allocations; /* by record, of all threads */
    bool lacks_misses;                     /* a thread has had no room for more rows */
};

/** NULL if the process counts no costs. The caller frees it. */
char *cost_file_path(const struct ledger *ledger);

struct error *cost_copy_init(struct cost_copy *copy, const struct ledger *ledger);
void cost_copy_deinit(struct cost_copy *copy);

/** The record of @kind that has @slot, or NO_INDEX. */
uint32_t cost_copy_record_at(const struct cost_copy *copy, uint32_t slot, enum cost_kind kind);

/** Appends the frames of the functions among the records from *@next on, and moves that past them.
 */
void cost_file_new_functions(const struct ledger *ledger, uint32_t *next, struct u64_vector *out);

/** The frame of the record with this slot, or 0. */
uint64_t cost_file_frame_of(const struct ledger *ledger, uint32_t slot);

/** Answers LETTER_MODULE. */
void cost_file_answer(struct ledger *ledger, const struct u64_vector *entries);
