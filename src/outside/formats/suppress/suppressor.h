/* Applies suppressions to the leaks and errors of one recording. Not thread-safe. */
#pragma once

#include "formats/suppress/finding.h"
#include "formats/suppress/suppressions.h"

struct suppressor;

/** Lists the entries in `recording->suppressions`, where those that are there keep their counts.
 *  Both arguments must outlive the result. The recording may go on gaining stacks. */
struct suppressor *suppressor_create(const struct suppressions *suppressions,
                                     struct recording *recording);
void suppressor_destroy(struct suppressor *suppressor);
DEFINE_CLEANUP(suppressor_destroy, struct suppressor)

/** The first entry that hides @finding, or NULL. The caller adds to its `errors` or `leaks`. */
struct suppression *suppressor_match(struct suppressor *suppressor, const struct finding *finding);

/** Moves the leaks that an entry hides to `suppressed_leaks`, and counts them. */
void suppressor_hide_leaks(const struct suppressions *suppressions, struct recording *recording);

/** Drops the errors that an entry hides, and counts them. */
void suppressor_hide_errors(const struct suppressions *suppressions, struct recording *recording);

/** Brings every hidden leak back, and forgets the entries. */
void suppressor_restore_leaks(struct recording *recording);
