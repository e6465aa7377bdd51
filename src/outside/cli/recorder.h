/* What the commands that run a program share: their options, what they print, and how they exit. */
#pragma once

#include "capture/run/run.h"
#include "cli/cli.h"

enum {
    OPTION_STACK_DEPTH = 0x200,
    OPTION_ERROR_EXITCODE,
    OPTION_LEAK_KINDS,
    OPTION_KEEP_LEFTOVERS,
    OPTION_WAIT,
    OPTION_CHILDREN,
    OPTION_DEBUG_FOLDER,
    OPTION_SUPPRESSIONS,
    OPTION_GEN_SUPPRESSIONS,
    OPTION_TAKE_SNAPSHOT,
    OPTION_CONTENTS,
    OPTION_FIRST_OF_RECORDER /* for a command's own */
};

// clang-format off
#define RECORDER_OPTIONS                                                  \
    {"output", required_argument, NULL, 'o'},                             \
    {"quiet", no_argument, NULL, 'q'},                                    \
    {"depth", required_argument, NULL, OPTION_STACK_DEPTH},               \
    {"error-exitcode", required_argument, NULL, OPTION_ERROR_EXITCODE},   \
    {"errors-for-leak-kinds", required_argument, NULL, OPTION_LEAK_KINDS},\
    {"keep-leftovers", no_argument, NULL, OPTION_KEEP_LEFTOVERS},         \
    {"debug-dir", required_argument, NULL, OPTION_DEBUG_FOLDER},          \
    {"children", required_argument, NULL, OPTION_CHILDREN},               \
    {"suppressions", required_argument, NULL, OPTION_SUPPRESSIONS},       \
    {"gen-suppressions", optional_argument, NULL, OPTION_GEN_SUPPRESSIONS},\
    {"snapshot", required_argument, NULL, OPTION_TAKE_SNAPSHOT},          \
    {"contents", no_argument, NULL, OPTION_CONTENTS},                     \
    {"wait", no_argument, NULL, OPTION_WAIT}
// clang-format on

#define RECORDER_HELP                                                                             \
    "  -o, --output FILE    Where the recording goes (default: PROG.PID.dowse). Descendants\n"    \
    "                       write FILE.PID. %p is the process ID, %q{VAR} a variable\n"           \
    "  -q, --quiet          Print only warnings, and no summary\n"                                \
    "  --depth N            Keep N frames of each stack (default 128, at most 4096)\n"            \
    "  --debug-dir FOLDER   Also look here for separate debug files\n"                            \
    "  --children WHICH     Which other processes to record: all (the default), none, or those\n" \
    "                       whose program's name matches a regular expression\n"                  \
    "  --wait               Wait for processes that outlive the first, such as daemons\n"

#define RECORDER_LEAK_HELP                                                                        \
    "  --error-exitcode N   Exit with N if any process has an error or a definite leak\n"         \
    "  --errors-for-leak-kinds KINDS\n"                                                           \
    "                       Which leaks count for that: all, none, or a list of definite,\n"      \
    "                       indirect, possible and reachable\n"                                   \
    "  --suppressions FILE  Hide what the entries match: Valgrind's or LeakSanitizer's. May be\n" \
    "                       repeated\n"                                                           \
    "  --gen-suppressions   Print an entry that would hide each thing that was reported\n"        \
    "  --keep-leftovers     Leave old contents in new blocks; stale pointers may hide leaks\n"    \
    "  --snapshot WHEN      Keep the heap graph too, for 'dowse why' and 'dowse holders':\n"      \
    "                       at exit, at the peak, or every so many seconds. May be repeated\n"    \
    "  --contents           Keep the objects' bytes in each snapshot\n"

struct recorder {
    const struct command *command;
    struct run_options options;
    regex_t children;
    bool quiet, generates_suppressions;
    int error_exitcode;          /* or 0 */
    unsigned failing_leak_kinds; /* a bit for each */
};

struct recorder recorder_defaults(const struct command *command);

/** A bit for each kind in @list, which has commas between them, or is "all" or "none". */
unsigned recorder_leak_kinds(const struct command *command, const char *option, char *list);

/** Serves RECORDER_OPTIONS. Returns the next other option, or -1 at the program's name. */
int recorder_next_option(struct recorder *recorder, int argc, char **argv,
                         const struct option *options);

/** Runs the operands and prints the summary. Returns the exit status, or dies as the program did.
 */
int recorder_run(struct recorder *recorder, int argc, char **argv);

/** Returns the program's exit status, or dies of the same signal. */
int recorder_end_as(int wait_status);

/** Prints and destroys the error of a failed exec, and returns the status that a shell would give.
 */
int recorder_could_not_run(struct error *error);
