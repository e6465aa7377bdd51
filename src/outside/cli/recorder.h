/* What the commands that run a program share: their options, what they print, and how they exit. */
#pragma once

#include "capture/run/run.h"
#include "cli/options.h"

struct recorder {
    const struct command *command;
    struct run_options options;
    const struct attach_wish *attach; /* in place of running the operands; or NULL */
    regex_t children;
    bool quiet, generates_suppressions, allows_unchecked;
    uint32_t error_exitcode;     /* or 0 */
    unsigned failing_leak_kinds; /* a bit for each */
};

struct recorder recorder_defaults(const struct command *command);

/** Serves the command's @own options, and those of every command that records a run. */
void recorder_parse(struct recorder *recorder, int argc, char **argv, const struct cli_option *own);

/** The same, with the options about a heap and its leaks too. */
void recorder_parse_for_heap(struct recorder *recorder, int argc, char **argv,
                             const struct cli_option *own);

/** The same, with those that only the tracker serves too. */
void recorder_parse_for_tracker(struct recorder *recorder, int argc, char **argv,
                                const struct cli_option *own);

/** Each is a `take`, into an unsigned with a bit for each kind, a struct suppressions and a bool.
 */
void recorder_take_leak_kinds(void *kinds, struct cli_value value);
void recorder_take_suppressions(void *suppressions, struct cli_value value);
void recorder_take_generation(void *generates, struct cli_value value);

/** The row of --cast, for every command that takes snapshots. */
struct cli_option recorder_cast_option(struct text_vector *casts);

/** Runs the operands and prints the summary. Returns the exit status, or dies as the program did.
 */
int recorder_run(struct recorder *recorder, int argc, char **argv);

/** Whether the run ends with the status of --error-exitcode. */
bool recorder_fails(const struct recorder *recorder, bool has_errors, bool has_gaps);

/** Returns the program's exit status, or dies of the same signal. */
int recorder_end_as(int wait_status);

/** Prints and destroys the error of a failed exec, and returns the status that a shell would give.
 */
int recorder_could_not_run(struct error *error);
