/* Valgrind's command line, as far as dowse-valgrind can keep its meaning. */
#pragma once

#include "cli/recorder.h"
#include "formats/valgrind/valgrind_log.h"

/** A file's pattern, or else a descriptor. */
struct valgrind_output {
    const char *pattern;
    int fd;
};

struct valgrind_options {
    struct recorder recorder;
    const struct valgrind_tool *tool;
    void *own; /* the tool's settings: `own_bytes` that start as zeros */
    struct valgrind_style style;
    struct valgrind_output log, xml;
    bool writes_xml, silences_forks, exits_at_once, follows_execs;
    struct strings words; /* its arena also holds the tables of flags */
};

/** Reads ~/.valgrindrc, VALGRIND_OPTS, ./.valgrindrc and then @argv, and sets the command to run.
 *  Ends the process at a flag that it cannot serve. */
void valgrind_options_read(struct valgrind_options *options, int argc, char **argv);
