/* Valgrind's command line, as far as dowse-valgrind can keep its meaning. */
#pragma once

#include "cli/recorder.h"
#include "formats/valgrind/valgrind_log.h"

enum valgrind_tool {
    TOOL_MEMCHECK,
    TOOL_CALLGRIND,
    TOOL_DHAT,
    TOOL_MASSIF
};

/** A file's pattern, or else a descriptor. */
struct valgrind_output {
    const char *pattern;
    int fd;
};

struct valgrind_options {
    struct recorder recorder;
    enum valgrind_tool tool;
    struct valgrind_style style;
    struct valgrind_output log, xml;
    bool writes_xml, silences_forks, exits_at_once, has_toggle;
    const char *profile_pattern;
    struct strings words;
};

/** Reads ~/.valgrindrc, VALGRIND_OPTS, ./.valgrindrc and then @argv, and sets the command to run.
 *  Ends the process at a flag that it cannot serve. */
void valgrind_options_read(struct valgrind_options *options, int argc, char **argv);
