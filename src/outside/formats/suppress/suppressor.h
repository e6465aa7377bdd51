/* Applies suppressions to the leaks and errors of one recording. Not thread-safe. */
#pragma once

#include "formats/suppress/finding.h"
#include "formats/suppress/suppressions.h"

/** Moves the leaks that an entry hides to `suppressed_leaks`, and counts them. */
void suppressor_hide_leaks(const struct suppressions *suppressions, struct recording *recording);

/** Drops the errors that an entry hides, and counts them. */
void suppressor_hide_errors(const struct suppressions *suppressions, struct recording *recording);

/** Whether an entry hides @finding, whose stack is one of the recording's. */
bool suppressor_hides(const struct suppressions *suppressions, struct recording *recording,
                      struct finding finding);

/** Brings every hidden leak back, and forgets the entries. */
void suppressor_restore_leaks(struct recording *recording);
