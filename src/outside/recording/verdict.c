#include "recording/verdict.h"

#include "base/buffer.h"

enum {
    MOST_SENTENCES = 11,
    MOST_NAMED = 3 /* in one sentence */
};

static bool has_unnoted_gap(const struct recording *recording)
{
    return !recording->unchecked.count && unchecked_lacks_leak_check(recording);
}

bool verdict_is_complete(const struct recording *recording)
{
    return !recording->unchecked.count && !has_unnoted_gap(recording);
}

static void add(struct gaps *gaps, const char *what, const char *why, bool is_leaks_only)
{
    struct unchecked entry = {.is_leaks_only = is_leaks_only};
    entry.what = strings_intern(&gaps->strings, what);
    entry.why = strings_intern(&gaps->strings, why);
    unchecked_vector_intern(&gaps->entries, &gaps->indexes, entry.what, entry.why, entry);
}

static void add_unnoted_gap(struct gaps *gaps, const struct recording *recording, unsigned waivers)
{
    const struct process_info *process = &recording->process;
    if (process->ending == ENDING_EXEC && waivers & WAIVE_EXEC)
        return;
    bool goes_on = process->ending == ENDING_EXEC || process->ending == ENDING_RUNNING;
    bool was_watched =
        recording->errors_checked || recording->sites.count || recording->timeline.count;
    bool is_leaks_only = was_watched && !goes_on;
    if (is_leaks_only && waivers & WAIVE_LEAKS)
        return;
    const char *part = is_leaks_only ? "the leaks of " : was_watched ? "the rest of " : "";
    const char *program = recording_text(recording, process->executable) ?: "unknown";
    AUTO(free)
    char *what = recording->shares.count
                     ? memory_format("%sthese processes", part)
                     : memory_format("%sprocess %u (%s)", part, process->pid, path_base(program));
    add(gaps, what, recording_text(recording, recording->why_unchecked) ?: "the cause is unknown",
        is_leaks_only);
}

void gaps_add_recording(struct gaps *gaps, const struct recording *recording, unsigned waivers)
{
    VECTOR_EACH (entry, &recording->unchecked)
        if (!(entry->is_leaks_only && waivers & WAIVE_LEAKS))
            add(gaps, recording_text(recording, entry->what), recording_text(recording, entry->why),
                entry->is_leaks_only);
    if (has_unnoted_gap(recording))
        add_unnoted_gap(gaps, recording, waivers);
}

struct gaps gaps_of(const struct recording *recording)
{
    struct gaps gaps = {0};
    gaps_add_recording(&gaps, recording, WAIVE_NOTHING);
    return gaps;
}

void gaps_deinit(struct gaps *gaps)
{
    unchecked_vector_deinit(&gaps->entries);
    strings_deinit(&gaps->strings);
    map_deinit(&gaps->indexes);
}

static char *make_sentence(const char *what, const char *why)
{
    return memory_format("dowse could not check %s: %s.", what, why);
}

char *gaps_sentence(const struct gaps *gaps, const struct unchecked *entry)
{
    return make_sentence(gaps_text(gaps, entry->what), gaps_text(gaps, entry->why));
}

/* @first is the first of the @count entries that have its reason. */
static char *shared_sentence(const struct gaps *gaps, const struct unchecked *first, size_t count)
{
    SCOPED(buffer_deinit) struct buffer what = {0};
    size_t named = 0;
    for (const struct unchecked *entry = first; named < MOST_NAMED; entry++) {
        if (entry->why == first->why) {
            buffer_format(&what, "%s, ", gaps_text(gaps, entry->what));
            named++;
        }
    }
    buffer_format(&what, "and %zu more", count - named);
    return make_sentence(buffer_text(&what), gaps_text(gaps, first->why));
}

struct strings gaps_in_brief(const struct gaps *gaps)
{
    AUTO(free) size_t *untold = NEW_ARRAY(size_t, gaps->strings.texts.count + 1); /* by reason */
    VECTOR_EACH (entry, &gaps->entries)
        untold[entry->why]++;
    struct strings sentences = {0};
    size_t left = gaps->entries.count;
    VECTOR_EACH (entry, &gaps->entries) {
        if (!untold[entry->why] || sentences.texts.count == MOST_SENTENCES)
            continue;
        size_t count = untold[entry->why] > MOST_NAMED ? untold[entry->why] : 1;
        AUTO(free)
        char *sentence =
            count > 1 ? shared_sentence(gaps, entry, count) : gaps_sentence(gaps, entry);
        strings_intern(&sentences, sentence);
        untold[entry->why] -= count;
        left -= count;
    }
    if (left)
        strings_format(&sentences,
                       "dowse could not check %zu more. 'dowse report --json' lists "
                       "all that a recording has.",
                       left);
    return sentences;
}

struct strings verdict_in_brief(const struct recording *recording)
{
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(recording);
    return gaps_in_brief(&gaps);
}

struct strings verdict_all_warnings(const struct recording *recording)
{
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(recording);
    struct strings sentences = {0};
    VECTOR_EACH (entry, &gaps.entries) {
        AUTO(free) char *sentence = gaps_sentence(&gaps, entry);
        strings_intern(&sentences, sentence);
    }
    VECTOR_EACH (warning, &recording->warnings)
        strings_intern(&sentences, recording_text(recording, *warning));
    return sentences;
}
