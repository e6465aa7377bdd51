/* What a recording's verdict does not cover. A recording with any such entry is never called clean.
 * Reports read the entries through verdict.h.
 *
 * As a sentence, an entry reads "dowse could not check WHAT: WHY." */
#pragma once

#include "base/vector.h"

struct recording;

struct unchecked {
    uint32_t what;      /* a string: a noun phrase, such as "the leaks of process 12 (foo)" */
    uint32_t why;       /* a string: a clause, perhaps followed by sentences of advice. It has no
                         * final full stop */
    bool is_leaks_only; /* it would not matter to a user who has turned the leak check off */
};

DEFINE_VECTOR(unchecked_vector, struct unchecked)

/** Adds an entry, unless it is there. A full stop at the end of the reason is dropped. */
void recording_add_unchecked(struct recording *recording, const char *what, const char *why_format,
                             ...) PRINTF_LIKE(3, 4);

/** The same, for a gap that concerns the leak check and nothing else, so that no error can have
 *  gone unseen by it. `dowse-valgrind --leak-check=no` leaves these entries out. */
void recording_add_unchecked_leaks(struct recording *recording, const char *what,
                                   const char *why_format, ...) PRINTF_LIKE(3, 4);

/** Whether it is of a kind that should have a leak check, and has none. */
bool unchecked_lacks_leak_check(const struct recording *recording);

/** For a recording that was written before there were entries: makes them from those warnings
 *  that tell of a gap, which they replace. */
void unchecked_derive(struct recording *recording);
