/* The engine's command line. It is executed with an empty environment, so that the program's LD_
 * variables cannot reach the engine's own loader, and gets the program's as arguments. */
#pragma once

#define ENGINE_FILE_NAME "dowse-engine"
#define ENGINE_FAILURE "The engine failed: " /* starts the warning that it ends with */

enum engine_argument {
    ENGINE_ARGUMENT_PROBE = 1,
    ENGINE_ARGUMENT_SETTINGS,   /* for the probe: the run's folder */
    ENGINE_ARGUMENT_DESCRIPTOR, /* from which to read the program, or "-" to open its path */
    ENGINE_ARGUMENT_PATH,
    ENGINE_ARGUMENT_COUNT,   /* of the program's arguments */
    ENGINE_ARGUMENT_PROGRAM, /* those arguments, and then its environment */
};
