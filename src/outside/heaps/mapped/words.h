/* The scan for words that point into the program's own mappings. */
#pragma once

#include "heaps/mapped/regions.h"

/** A word and where it points. The words of all runs are numbered in order, as *granules*. */
struct mapped_word {
    uint32_t place : 30;   /* which word of its batch it is */
    uint32_t is_inner : 1; /* its value is not the granule's own address */
    uint32_t is_short : 1; /* it points into the gap before a run, whose first granule it has */
    uint32_t granule;
};

DEFINE_VECTOR(mapped_word_vector, struct mapped_word)

/** One job's share of the memory. */
struct mapped_batch {
    struct range range;
    struct mapped_word_vector words; /* in order */
};

DEFINE_VECTOR(mapped_batch_vector, struct mapped_batch)

struct mapped_words {
    const struct mapped_run_vector *runs;
    /* For each run, and then their count. Each is a multiple of 64. */
    struct u32_vector first_granules;
    struct mapped_batch_vector batches; /* in order */

    /* A bit for each granule. */
    uint64_t *pointed_at;
    uint64_t *pointed_before; /* by a word that `is_short` */
};

/** Looks in the heap's blocks, in its roots and in @runs themselves, on all cores. Drops the runs
 *  beyond the first 32 GB. There is at least one. */
void mapped_words_find(struct mapped_words *found, const struct heap *heap,
                       struct mapped_run_vector *runs);
void mapped_words_deinit(struct mapped_words *found);

/** Marks where @value points, and says so in @out, but for its place. False if that is in no run
 *  and in no gap. Thread-safe. */
bool mapped_words_note(const struct mapped_words *found, uint64_t value, struct mapped_word *out);
