#include "recording/unchecked.h"

#include <string.h>

#include "base/buffer.h"
#include "recording/recording.h"

static void add_texts(struct recording *recording, const char *what, const char *why,
                      bool is_leaks_only)
{
    size_t length = strlen(why);
    if (ends_with(why, "."))
        length--;
    struct unchecked entry = {.is_leaks_only = is_leaks_only};
    entry.what = strings_intern(&recording->strings, what);
    entry.why = strings_intern_bytes(&recording->strings, why, length);
    struct unchecked *earlier = VECTOR_FIND(other, &recording->unchecked,
                                            other->what == entry.what && other->why == entry.why);
    if (earlier)
        earlier->is_leaks_only &= is_leaks_only;
    else
        unchecked_vector_push(&recording->unchecked, entry);
}

void recording_add_unchecked(struct recording *recording, const char *what, const char *why_format,
                             ...)
{
    AUTO(free) char *why = FORMAT_ARGUMENTS(why_format);
    add_texts(recording, what, why, false);
}

void recording_add_unchecked_leaks(struct recording *recording, const char *what,
                                   const char *why_format, ...)
{
    AUTO(free) char *why = FORMAT_ARGUMENTS(why_format);
    add_texts(recording, what, why, true);
}

/* Counts of instructions, censuses and snapshots are not meant to have one. */
bool unchecked_lacks_leak_check(const struct recording *recording)
{
    static const char *const other_kinds[] = {"this is a heap profile", "this is only a snapshot",
                                              "these are only censuses", NULL};
    return !recording->leaks_checked && !recording->costs.are_counted &&
           !recording->massif.is_followed &&
           !starts_with_any(recording_text(recording, recording->why_unchecked), other_kinds);
}

/* The words by which the warnings of format 1 tell of a gap. Those files do not change. */
static const struct old_gap {
    const char *words, *what;
    bool is_leaks_only;
} old_gaps[] = {
    {"Nothing was recorded of ", "all of the run", false},
    {"The profile stops early", "all of the run", false},
    {"The program overwrote dowse's counters", "all of the heap", false},
    {" has no symbols for malloc and free", "the heap", false},
    {" has its own allocator linked in", "all of the heap", false},
    {"There are too many distinct errors to keep", "all of the errors", false},
    {"The program ended while Haskell code was running", "all of the leaks", true},
    {"A thread was inside the allocator at the end", "all of the leaks", true},
    {" processes had no leak check (", "all of the leaks", true},
};

static bool add_old_gap(struct recording *recording, const char *warning)
{
    for (size_t i = 0; i < ARRAY_COUNT(old_gaps); i++) {
        if (strstr(warning, old_gaps[i].words)) {
            add_texts(recording, old_gaps[i].what, warning, old_gaps[i].is_leaks_only);
            return true;
        }
    }
    return false;
}

void unchecked_derive(struct recording *recording)
{
    VECTOR_KEEP(warning, &recording->warnings,
                !add_old_gap(recording, recording_text(recording, *warning)));
}
