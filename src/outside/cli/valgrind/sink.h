/* Where the text or the XML goes: a descriptor, a socket, one file, or a file for each process. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/strings.h"

/** The last of the three flags that was given. */
struct valgrind_output {
    const char *pattern; /* with %p, %n and %q{VARIABLE} */
    const char *address; /* "127.0.0.1:1500" */
    int fd;
};

struct valgrind_sink {
    const char *pattern; /* if each process has a file */
    uint32_t sequence;   /* the last number that %n had before this pattern */
    FILE *shared;        /* otherwise; NULL if nothing is wanted */
    struct strings started_files;
    char buffer[1 << 16]; /* so that the program's own output seldom lands within a report */
};

/** Before the program starts. *@sequence is the last number that %n has stood for. If a socket
 *  cannot be reached, this says so and takes standard error, as Valgrind does. */
struct error *valgrind_sink_open(struct valgrind_sink *sink, const struct valgrind_output *output,
                                 uint32_t *sequence);

/** A stream for process @pid, or NULL. Its file is emptied at its first use, or if @starts_anew. */
struct error *valgrind_sink_begin(struct valgrind_sink *sink, uint32_t pid, bool starts_anew,
                                  FILE **out);

/** Sends what was written to @out, which may be NULL. */
struct error *valgrind_sink_end(const struct valgrind_sink *sink, FILE *out);

/** Lets the reader of a shared stream see its end. */
void valgrind_sink_close(struct valgrind_sink *sink);
