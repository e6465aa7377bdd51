/* Errors, leaks and frames in Valgrind's words, which its text, its XML and its profiles share. */
#pragma once

#include "analysis/sites/leak_changes.h"
#include "base/buffer.h"
#include "formats/suppress/finding.h"
#include "recording/verdict.h"

enum leak_check {
    LEAK_CHECK_NO,
    LEAK_CHECK_SUMMARY,
    LEAK_CHECK_FULL
};

/** Which stacks of a block to show, in the order of the answers to --keep-stacktraces. */
enum kept_stacks {
    KEPT_BOTH,
    KEPT_ALLOCATION,
    KEPT_RELEASE,
    KEPT_LATEST,
    KEPT_NONE
};

struct valgrind_style {
    int verbosity; /* 1 by default */
    unsigned most_calls;
    enum leak_check leak_check;
    unsigned shown_kinds, failing_kinds; /* of leaks: a bit for each */
    bool shows_origins;                  /* of uninitialised values */

    /* With zeros, these are as Valgrind has them by default. */
    unsigned told_calls; /* how many frames tell loss records apart, if not all */
    enum kept_stacks kept_stacks;
    bool shows_symbols, shows_below_main, hides_inlined;
    struct text_vector path_starts; /* if there are any, a file has its path from one of them on */
    const char *markers[2];         /* lines before and after each finding, or NULL */
    uint64_t stamp_start_us;        /* on the monotonic clock, if each line has a time stamp */
};

static inline bool valgrind_shows(const struct valgrind_style *style, enum leak_kind kind)
{
    return style->leak_check == LEAK_CHECK_FULL && style->shown_kinds >> kind & 1;
}

/** Why a report may not say that all is well, besides the process's own errors and leaks. Valgrind
 *  has no word for these, so each counts as an error. */
struct valgrind_doubts {
    const struct gaps *gaps;
    /* In the first process's report: how many processes failed in ways that it does not list. */
    size_t failed_elsewhere;
};

static inline size_t valgrind_count_doubts(struct valgrind_doubts doubts)
{
    return doubts.gaps->entries.count + doubts.failed_elsewhere;
}

/** A few sentences that tell them. */
struct strings valgrind_describe_doubts(struct valgrind_doubts doubts);

/** A sentence, and the stack that follows it. Memcheck's stacks start in the function that it has
 *  replaced, which is @callee; NULL if there is none. */
struct valgrind_part {
    struct buffer text; /* safe */
    const char *callee;
    uint32_t stack;    /* or an end, for none */
    uint32_t position; /* of its first frame, among those of that location */
};

struct valgrind_finding {
    const char *kind; /* as the XML has it */
    struct valgrind_part parts[6];
    unsigned part_count;
    uint32_t thread;      /* its number, or 0 if it is about no thread */
    struct amount leaked; /* of a loss record */
    struct finding entry; /* for a suppression; its kind is NULL if none could hide it */
    bool is_of_descriptor;
    int fd;
    const char *path; /* of that, or NULL */
};

struct valgrind_finding valgrind_describe_error(const struct recording *recording,
                                                const struct memory_error *error,
                                                const struct valgrind_style *style);

/** @index is among the @records that valgrind_list_leaks made. */
struct valgrind_finding valgrind_describe_leak(const struct group_vector *records, size_t index,
                                               const struct valgrind_style *style);

/** The same among @changes, for a check that asks for @delta. */
struct valgrind_finding valgrind_describe_change(const struct leak_change_vector *changes,
                                                 size_t index, enum leak_delta delta,
                                                 const struct valgrind_style *style);
void valgrind_finding_deinit(struct valgrind_finding *finding);

/** "1,024", or "1,024 (+24)" unless @before is NULL. */
struct valgrind_figure {
    char text[96];
};

struct valgrind_figure valgrind_figure_of(uint64_t now, const uint64_t *before);

/** What the blocks of one loss record share. */
struct grouping valgrind_leak_grouping(const struct valgrind_style *style);

/** The loss records, smallest first. The caller releases them. */
struct group_vector valgrind_list_leaks(const struct recording *recording,
                                        const struct valgrind_style *style);

/** The number of the thread that a signal has killed, and the sentences about that. */
struct valgrind_death {
    uint32_t signal, thread;
    int code;
    const char *event; /* or NULL */
    uint64_t address;
    struct valgrind_part stack; /* with no text */
};

/** @recording must have ended by a signal. */
struct valgrind_death valgrind_describe_death(const struct recording *recording);

/** As the error summary has them: the errors as bytes, and their contexts as blocks. */
struct amount valgrind_count_errors(const struct recording *recording,
                                    const struct valgrind_style *style);

/** Days, hours, minutes and seconds, and a space: "00:00:01:02.345 ". */
struct valgrind_time {
    char text[40];
};

struct valgrind_time valgrind_time_of(uint64_t time_us);

/** Steps through the frames that Memcheck would show of a stack. */
struct valgrind_walk {
    struct stack_place place;
    unsigned calls_left;
    const struct valgrind_style *style;
};

struct valgrind_walk valgrind_walk_of(const struct valgrind_part *part,
                                      const struct valgrind_style *style);
bool valgrind_walk_next(struct valgrind_walk *walk, const struct recording *recording,
                        struct stack_place *out);

/** The address in the process, or for a recording that was saved, that in the module's file. */
uint64_t valgrind_frame_address(const struct recording *recording, struct stack_place place);

/** NULL if it is unknown. */
const char *valgrind_frame_name(const struct recording *recording, struct stack_place place,
                                const struct valgrind_style *style);
const char *valgrind_callee_name(const char *callee, const struct valgrind_style *style);

/** Appends `0x1149: grow (table.c:12)`, or `0x1149: ??? (in /lib/libz.so.1)`. */
void valgrind_append_frame(struct buffer *out, const struct recording *recording,
                           struct stack_place place);
void valgrind_append_styled_frame(struct buffer *out, const struct recording *recording,
                                  struct stack_place place, const struct valgrind_style *style);
