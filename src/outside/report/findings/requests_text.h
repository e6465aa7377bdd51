/* What client requests have dowse show while the program runs, for a person. */
#pragma once

#include <stdio.h>

#include "analysis/sites/leak_changes.h"
#include "report/page.h"

/** What VALGRIND_PRINTF has made of its format, or a part of that. */
struct client_message {
    const struct recording *recording; /* has only the process's description, and the stack */
    const char *text;                  /* not yet safe for a terminal */
    uint32_t stack;                    /* or an end, for none */
    uint32_t thread;                   /* its number */
    bool continues_line;               /* which an earlier message has begun */
    bool is_bare; /* the answer to a monitor command, whose lines have no prefix */
};

/** Writes the text, with @prefix at the start of each line. It ends the last if a stack follows. */
void requests_text_write_lines(FILE *out, const struct client_message *message, const char *prefix);

/** The same with the usual prefix, and then the stack. */
void requests_text_print_message(FILE *out, const struct client_message *message,
                                 const struct report_style *style);

/** Prints the totals and the lost blocks that were asked for. Returns how many of the records that
 *  were asked for have one of the @failing_kinds. */
uint64_t requests_text_print_leaks(FILE *out, const struct leak_inquiry *inquiry,
                                   unsigned failing_kinds, const struct report_style *style);
