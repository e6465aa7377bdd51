/* Valgrind's command line, as far as dowse-valgrind can keep its meaning. */
#pragma once

#include "cli/recorder.h"
#include "cli/valgrind/sink.h"
#include "formats/valgrind/valgrind_log.h"

/** In the order of the answers to --gen-suppressions. */
enum entry_wish {
    ENTRIES_NONE,
    ENTRIES_ASKED,
    ENTRIES_ALL
};

struct valgrind_options {
    struct recorder recorder;
    const struct valgrind_tool *tool;
    void *own; /* the tool's settings: `own_bytes` that start as zeros */
    struct valgrind_style style;
    struct valgrind_output log, xml;
    bool writes_xml, xml_has_summaries, silences_forks, refuses_gdb, exits_at_once, follows_execs;
    unsigned entries;         /* an `enum entry_wish` */
    uint32_t input_fd;        /* for the answers to ENTRIES_ASKED */
    bool lists_errors;        /* at the end, again */
    const char *xml_comment;  /* or NULL */
    struct text_vector flags; /* all that were given */
    struct strings words;     /* its arena also holds the tables of flags */
};

/** Reads ~/.valgrindrc, VALGRIND_OPTS, ./.valgrindrc and then @argv, and sets the command to run.
 *  Ends the process at a flag that it cannot serve. */
void valgrind_options_read(struct valgrind_options *options, int argc, char **argv);
