/* Splits dowse in two, so that the program can have the process ID that dowse was started with. The
 * copy serves the run. It is in a session of its own, and no wait of the program's can find it. */
#pragma once

#include "capture/run/run_folder.h"

/** Returns in both processes, unless there is an error.
 *
 *  In the original, *@gate is a descriptor that closes on exec, and the caller is to become the
 *  program at once. If it cannot, it calls detach_give_up.
 *
 *  In the copy, *@gate is negative, and that exec has succeeded. The copy serves @folder, and of
 * the descriptors that dowse has inherited it keeps only standard error. */
struct error *detach_server(struct run_folder *folder, int *gate);

/** Ends the copy. */
void detach_give_up(int gate);
