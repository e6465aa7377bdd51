/* What `dowse sym` looks addresses up in, and the warnings that its parts share. */
#pragma once

#include "names/address_space.h"
#include "target/target.h"

/** Fill in the options and leave the rest zeroed. An option that was not given is NULL or 0. */
struct sym_sources {
    struct text_vector files, debug_directories;
    const char *core, *map, *base, *perf_map, *sysroot;
    pid_t pid;

    struct debug_search search;
    struct target *target;
    struct address_space space;
};

struct error *sym_sources_open(struct sym_sources *sources);

/** Prints the advice for each module that was asked and lacks names or lines. */
void sym_advise(const struct address_space *space);

void sym_sources_deinit(struct sym_sources *sources);

/** Prints a line on standard error, safe for a terminal. */
void sym_warn(const char *format, ...) PRINTF_LIKE(1, 2);

/** Copies standard input to standard output, with names and lines in the frames that lack them.
 *  The modules that the log names are added to the sources. */
struct error *sym_annotate(struct sym_sources *sources);
