/* The answers to gdb's `monitor` command, about a process that is stopped. */
#pragma once

#include "capture/gdb/debuggee.h"
#include "formats/suppress/suppressions.h"
#include "report/page.h"

DEFINE_VECTOR(amount_vector, struct amount)

struct monitor {
    struct debuggee *debuggee;
    const struct suppressions *suppressions;

    uint32_t last_error; /* its number in the ledger, or 0 */
    /* What the last leak check found, by a hash of the stack and by kind. */
    struct map leaks_by_stack;
    struct amount_vector leaks;

    /* Unless it is NULL, this takes the place of monitor_check_leaks. */
    struct error *(*check_leaks)(void *context, char *const *words);
    void *context;
};

enum leak_word {
    WORD_ANY,
    WORD_INCREASED,
    WORD_CHANGED,
    WORD_NEW,
    WORD_FULL,
    WORD_SUMMARY,
    WORD_KINDS,
    WORD_REACHABLE,
    WORD_POSSIBLE,
    WORD_DEFINITE,
    WORD_UNLIMITED,
    WORD_LIMITED,
};

struct leak_question {
    unsigned kinds; /* that are listed */
    bool is_summary;
    enum leak_word change; /* one of the first four */
    uint64_t limit;
};

void monitor_deinit(struct monitor *monitor);

/** Appends the answer to @line, which it cuts into words; or else what is wrong with it.
 *  False if there is no such command. */
bool monitor_answer(struct monitor *monitor, char *line, struct buffer *out);

/** Appends the report of `last_error`. */
void monitor_show_error(struct monitor *monitor, struct buffer *out);

/* For the files that have its commands. Each appends to @out, and takes the words after its name.
 */

void monitor_append_page(const struct page *page, struct buffer *out);

/** Says when the process began, by which a report tells whether a source file has changed since. */
void monitor_date_recording(const struct monitor *monitor, struct recording *recording);

/** The place in @choices, which end with NULL, of the one that alone starts with @word. */
uint32_t monitor_choose(const char *word, const char *const *choices);

/** ADDRESS, ADDRESS LENGTH or ADDRESS[LENGTH]. */
struct error *monitor_read_range(char *const *words, struct range *out);

struct error *monitor_locate(struct monitor *monitor, uint64_t address, struct buffer *out);

/** One phrase on an address outside the heap's blocks, such as "in the stack of thread 4711". */
void monitor_append_place(struct monitor *monitor, const struct target *target,
                          const struct target_module_vector *modules, uint64_t address,
                          struct buffer *out);

struct error *monitor_find_holders(struct monitor *monitor, char *const *words, struct buffer *out);

/** Changes in @out what the words name. */
struct error *monitor_read_leak_question(char *const *words, struct leak_question *out);
struct error *monitor_check_leaks(struct monitor *monitor, char *const *words, struct buffer *out);
