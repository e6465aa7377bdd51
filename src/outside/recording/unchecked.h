/* What a recording's verdict does not cover. A recording with any such entry is never called clean.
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

/** Adds @entry, whose strings are @recording's, unless it is there. */
void unchecked_add(struct recording *recording, struct unchecked entry);

/** The entry as a whole sentence, released with free(). */
char *unchecked_sentence(const struct recording *recording, const struct unchecked *entry);

/** For a recording that was written before there were entries: makes them from the lack of a leak
 *  check, and from those warnings that tell of a gap, which they replace. */
void unchecked_derive(struct recording *recording);
