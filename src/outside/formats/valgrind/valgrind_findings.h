/* Errors, leaks and frames in Valgrind's words, which its text, its XML and its profiles share. */
#pragma once

#include "analysis/sites/groups.h"
#include "base/buffer.h"
#include "recording/verdict.h"

enum leak_check {
    LEAK_CHECK_NO,
    LEAK_CHECK_SUMMARY,
    LEAK_CHECK_FULL
};

struct valgrind_style {
    int verbosity; /* 1 by default */
    unsigned most_calls;
    enum leak_check leak_check;
    unsigned shown_kinds, failing_kinds; /* of leaks: a bit for each */
    bool shows_origins;                  /* of uninitialised values */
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
    struct valgrind_part parts[4];
    unsigned part_count;
};

struct valgrind_finding valgrind_describe_error(const struct recording *recording,
                                                const struct memory_error *error,
                                                const struct valgrind_style *style);

/** @index is among the @records that valgrind_list_leaks made. */
struct valgrind_finding valgrind_describe_leak(const struct group_vector *records, size_t index);
void valgrind_finding_deinit(struct valgrind_finding *finding);

/** The loss records, smallest first. The caller releases them. */
struct group_vector valgrind_list_leaks(const struct recording *recording,
                                        const struct valgrind_style *style);

/** As the error summary has them: the errors as bytes, and their contexts as blocks. */
struct amount valgrind_count_errors(const struct recording *recording,
                                    const struct valgrind_style *style);

/** Steps through the frames that Memcheck would show of a stack. */
struct valgrind_walk {
    struct stack_place place;
    unsigned calls_left;
};

struct valgrind_walk valgrind_walk_of(const struct valgrind_part *part,
                                      const struct valgrind_style *style);
bool valgrind_walk_next(struct valgrind_walk *walk, const struct recording *recording,
                        struct stack_place *out);

/** Appends `0x1149: grow (table.c:12)`, or `0x1149: ??? (in /lib/libz.so.1)`. The address is that
 *  of the module's file. */
void valgrind_append_frame(struct buffer *out, const struct recording *recording,
                           struct stack_place place);
