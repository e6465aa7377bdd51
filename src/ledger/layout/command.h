/* How the engine is executed. Any user can read a command line, so the program's environment
 * travels as the engine's. A variable that the engine's own loader would obey is cut into two
 * entries, its first letter and the rest, which the engine joins again. */
#pragma once

#include "base/text.h"

#define ENGINE_FILE_NAME "dowse-engine"
#define ENGINE_RUN_PROBE "run"
#define ENGINE_FAILURE "The engine failed: " /* starts the warning that it ends with */

enum engine_argument {
    ENGINE_ARGUMENT_PROBE = 1,
    ENGINE_ARGUMENT_SETTINGS,   /* for the probe: the run's folder */
    ENGINE_ARGUMENT_DESCRIPTOR, /* from which to read the program, or "-" to open its path */
    ENGINE_ARGUMENT_PATH,
    ENGINE_ARGUMENT_FILTERS, /* how many entries with seccomp filters precede the variables */
    ENGINE_ARGUMENT_PROGRAM, /* the program's arguments */
};

enum {
    ENGINE_CUT_DECIDING_BYTES = sizeof "GLIBC_" - 1
};

/** The first letter of @variable, as an entry, if it is to be cut; or else NULL. An entry that
 *  would be mistaken for such a letter is cut too. */
static inline const char *engine_cut_variable(const char *variable)
{
    static const char *const prefixes[] = {"LD_", "GLIBC_", NULL};
    const char *letter = variable[0] == 'L' ? "L" : variable[0] == 'G' ? "G" : NULL;
    return letter && (!variable[1] || starts_with_any(variable, prefixes)) ? letter : NULL;
}
