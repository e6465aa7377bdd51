/* Whether a recording may be called clean, and the gaps that say why not.
 *
 * Reports take their gaps from here, and never from a recording's own list, because a run that
 * lacks its leak check has a gap whether or not anyone noted it. */
#pragma once

#include "recording/recording.h"

/** The one test that every all-clear must pass: that the recording has no gap. */
bool verdict_is_complete(const struct recording *recording);

/** What could not be checked in one process or in several. A zeroed list is empty. */
struct gaps {
    struct unchecked_vector entries; /* distinct, with strings of this list */
    struct strings strings;
    struct map indexes;
};

/** What the user chose not to have checked, and so is no gap. */
enum waiver {
    WAIVE_NOTHING = 0,
    WAIVE_LEAKS = 1,
    WAIVE_EXEC = 2, /* a process's end is not seen if it becomes another program */
};

/** @waivers is a set of those. */
void gaps_add_recording(struct gaps *gaps, const struct recording *recording, unsigned waivers);
struct gaps gaps_of(const struct recording *recording);
void gaps_deinit(struct gaps *gaps);

static inline const char *gaps_text(const struct gaps *gaps, uint32_t string)
{
    return strings_get(&gaps->strings, string);
}

/** One entry as a whole sentence, released with free(). */
char *gaps_sentence(const struct gaps *gaps, const struct unchecked *entry);

/** For a person: a dozen sentences at most. Many entries with one reason share a sentence. */
struct strings gaps_in_brief(const struct gaps *gaps);
struct strings verdict_in_brief(const struct recording *recording);

/** For a program: the sentence of every gap of @recording, and then its warnings. */
struct strings verdict_all_warnings(const struct recording *recording);
