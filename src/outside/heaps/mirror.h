/* What the mirror of a process under `check` says about the words of its memory. */
#pragma once

#include "ledger/layout/layout.h"
#include "target/target.h"

/** Takes the mirror out of the mappings of a live @target, so that nothing scans or copies it, and
 *  appends its grains to @out as a set. Does nothing if the process has no mirror. */
void mirror_hide(struct target *target, const struct ledger_layout *layout,
                 struct range_vector *out);

/** Addresses that the program has written and whose mirror lies in one grain. */
struct mirrored_run {
    struct range range;
    size_t first_bit;
};

DEFINE_VECTOR(mirrored_run_vector, struct mirrored_run)

/** A bit for each word that may hold a pointer. Zeroed, it says that all are defined. */
struct undefined_words {
    struct mirrored_run_vector runs; /* by address */
    uint64_t *bits;
    struct mirror_page *page; /* in place of those two: see undefined_words_open */
};

/** Hides the mirror of a live @target, which is at rest, and reads it on all cores. */
void undefined_words_read(struct undefined_words *words, struct target *target,
                          const struct ledger_layout *layout);

/** The same, but each page is read when a word on it is asked about. That is less work for a small
 *  heap, but only one thread may ask. */
void undefined_words_open(struct undefined_words *words, struct target *target,
                          const struct ledger_layout *layout);
void undefined_words_deinit(struct undefined_words *words);

bool mirror_page_has_undefined(struct mirror_page *page, uint64_t address);

/** Whether some bit of the word at @address is undefined. *@hint starts at 0, and spares the search
 *  for addresses that come in order. Thread-safe. */
static inline bool undefined_words_contain(const struct undefined_words *words, uint64_t address,
                                           size_t *hint)
{
    if (unlikely(words->page))
        return mirror_page_has_undefined(words->page, address);
    const struct mirrored_run *runs = words->runs.items;
    size_t count = words->runs.count;
    if (unlikely(*hint >= count || !range_contains(runs[*hint].range, address))) {
        *hint = LOWER_BOUND(i, count, runs[i].range.end <= address);
        if (*hint == count || address < runs[*hint].range.start)
            return false;
    }
    size_t bit = runs[*hint].first_bit + (address - runs[*hint].range.start) / 8;
    return words->bits[bit / 64] >> bit % 64 & 1;
}
