/* Reads the .hp file that a Haskell program writes under `+RTS -h`. */
#include "formats/ghc/ghc_profile.h"

#include <ctype.h>
#include <string.h>

enum {
    HEADING_BYTES = 4096,
    MOST_DIGITS = 20,
    MOST_SECOND_DIGITS = 12
};

struct hp_reader {
    struct ghc_profile *profile;
    struct text_lines lines;
    size_t rows_in_sample, samples_seen;
    bool is_closed; /* the latest sample was empty, as the one that GHC writes at exit is */
};

/* Steps over a keyword and the space after it. */
static bool take_keyword(struct span *line, const char *keyword)
{
    struct span rest = *line;
    if (!span_take(&rest, keyword) || (rest.length && !isspace((unsigned char)rest.start[0])))
        return false;
    *line = span_trim(rest);
    return true;
}

/* Leaves @lines after the JOB line, and gives what follows its keyword. */
static bool find_job(struct text_lines *lines, struct span *job)
{
    while (text_lines_next(lines, job))
        if (take_keyword(job, "JOB") && (!job->length || job->start[0] == '"'))
            return true;
    return false;
}

bool hp_recognises(struct bytes file)
{
    if (file.count && file.count < strlen("JOB"))
        return memcmp(file.start, "JOB", file.count) == 0;
    struct bytes heading = {file.start, min_u64(file.count, HEADING_BYTES)};
    struct text_lines lines = text_lines_over(heading);
    struct span job;
    return find_job(&lines, &job) &&
           !memchr(file.start, 0, (const uint8_t *)job.start - file.start);
}

/* `-hc` chooses the breakdown, and `-hcNAME` what is counted. */
static void read_runtime_flag(struct ghc_profile *profile, const char *flag)
{
    if (!starts_with(flag, "-h"))
        return;
    int letter = flag[2] == 'T' ? 'T' : flag[2] ? tolower((unsigned char)flag[2]) : 'c';
    const char *letters = BREAKDOWN_LETTERS, *found = strchr(letters, letter);
    if (found && strlen(flag) > strlen("-hc"))
        buffer_format(&profile->selectors, " %s", flag);
    else if (found)
        profile->breakdown = BREAKDOWN_COST_CENTRE + (found - letters);
}

/* The command line, in which GHC doubles each quote. An argument may hold a line break. */
static void read_job(struct hp_reader *reader, struct span job)
{
    SCOPED(buffer_deinit) struct buffer command = {0};
    span_take(&job, "\"");
    for (struct text_lines ahead = reader->lines;; reader->lines = ahead) {
        while (job.length) {
            struct span part = span_split(&job, '"');
            buffer_append(&command, part.start, part.length);
            if (span_take(&job, "\""))
                buffer_push(&command, '"');
        }
        if (!text_lines_next(&ahead, &job) || take_keyword(&job, "DATE") ||
            take_keyword(&job, "SAMPLE_UNIT") || take_keyword(&job, "BEGIN_SAMPLE"))
            break;
        buffer_push(&command, ' ');
    }
    struct recording *recording = reader->profile->recording;
    bool is_for_runtime = false;
    for (char *word, *rest = buffer_text(&command); (word = strtok_r(rest, " ", &rest));) {
        u32_vector_push(&recording->process.arguments, strings_intern(&recording->strings, word));
        is_for_runtime |= strcmp(word, "+RTS") == 0;
        if (is_for_runtime)
            read_runtime_flag(reader->profile, word);
    }
    if (recording->process.arguments.count)
        recording->process.executable = recording->process.arguments.items[0];
}

/* Older GHCs write the decimal mark of the program's locale. */
static bool parse_seconds(struct span text, uint64_t *time_us)
{
    uint64_t seconds, fraction = 0, ignored;
    if (!span_take_digits(&text, MOST_SECOND_DIGITS, &seconds))
        return false;
    if (span_take(&text, ".") || span_take(&text, ",")) {
        for (size_t digits = span_take_digits(&text, 6, &fraction); digits < 6; digits++)
            fraction *= 10;
        span_take_digits(&text, MOST_SECOND_DIGITS, &ignored);
    }
    *time_us = seconds * 1000000 + fraction;
    return !text.length;
}

static struct error *line_error(const struct hp_reader *reader, const char *what, struct span line)
{
    return error_new("%s:%zu: %s, not '%.*s'", reader->profile->path, reader->lines.number, what,
                     SPAN_QUOTED(line));
}

/* A label may hold spaces, so the number is found from the end. */
static struct error *read_band(struct hp_reader *reader, struct span line)
{
    struct span label = line;
    while (label.length && !isspace((unsigned char)label.start[label.length - 1]))
        label.length--;
    struct span number = {line.start + label.length, line.length - label.length};
    uint64_t bytes;
    if (!label.length || !span_take_digits(&number, MOST_DIGITS, &bytes) || number.length ||
        memchr(label.start, '\0', label.length))
        return line_error(reader, "expected a label and a whole number of bytes", line);
    ghc_profile_add(reader->profile, ghc_profile_band(reader->profile, span_trim(label)), bytes);
    reader->rows_in_sample++;
    return NULL;
}

/* GHC pads its file with an empty sample at each end. An empty one elsewhere is a true census. */
static void end_sample(struct hp_reader *reader)
{
    bool is_first = reader->samples_seen++ == 0;
    reader->is_closed = !reader->rows_in_sample && !is_first;
    if (reader->rows_in_sample || !is_first)
        ghc_profile_end_sample(reader->profile);
    else
        ghc_profile_drop_sample(reader->profile);
}

static struct error *check_unit(const struct hp_reader *reader, struct span unit,
                                const char *wanted)
{
    struct span name = unit;
    span_take(&name, "\"");
    if (span_is(span_split(&name, '"'), wanted))
        return NULL;
    AUTO(free) char *what = memory_format("the unit must be \"%s\"", wanted);
    return line_error(reader, what, unit);
}

static struct error *read_line(struct hp_reader *reader, struct span line)
{
    struct span rest = line;
    if (reader->profile->in_sample) {
        if (take_keyword(&rest, "BEGIN_SAMPLE"))
            return line_error(reader, "expected END_SAMPLE", line);
        if (!take_keyword(&rest, "END_SAMPLE"))
            return read_band(reader, line);
        end_sample(reader);
        return NULL;
    }
    if (take_keyword(&rest, "SAMPLE_UNIT"))
        return check_unit(reader, rest, "seconds");
    if (take_keyword(&rest, "VALUE_UNIT"))
        return check_unit(reader, rest, "bytes");
    if (take_keyword(&rest, "DATE") || take_keyword(&rest, "MARK"))
        return NULL;
    uint64_t time_us;
    if (!take_keyword(&rest, "BEGIN_SAMPLE") || !parse_seconds(rest, &time_us))
        return line_error(reader, "expected BEGIN_SAMPLE and a time in seconds", line);
    ghc_profile_begin_sample(reader->profile, time_us);
    reader->rows_in_sample = 0;
    reader->is_closed = false;
    return NULL;
}

struct error *hp_read(struct ghc_profile *profile, struct bytes file)
{
    /* What a file system had not written when the machine stopped reads as zeros. */
    while (file.count && !file.start[file.count - 1])
        file.count--;
    struct hp_reader reader = {profile, .lines = text_lines_over(file)};
    struct span line;
    if (find_job(&reader.lines, &line))
        read_job(&reader, line);
    bool ends_inside_line = false;
    while (text_lines_next(&reader.lines, &line)) {
        struct error *error = read_line(&reader, line);
        if (error && !reader.lines.is_unfinished)
            return error;
        ends_inside_line = error != NULL;
        error_destroy_cleanup(&error);
    }
    if (!reader.is_closed || ends_inside_line) {
        buffer_format(&profile->cut, "is cut short at byte %zu, %s line %zu", file.count,
                      reader.lines.is_unfinished ? "in" : "after", reader.lines.number);
        return NULL;
    }
    struct series_census_vector *censuses = &profile->recording->series.censuses;
    profile->recording->process.duration_us = censuses->items[--censuses->count].time_us;
    return NULL;
}
