/* Keeps the executables that run under the engine from being overwritten. The kernel protects only
 * a file that it has itself executed. So a *keeper* executes each one, and is stopped before its
 * first instruction. A zeroed vector has none. */
#pragma once

#include "capture/run/strays.h"
#include "capture/run/watched.h"

struct keeper {
    struct ledger_file file;
    int fd;
    pid_t pid; /* 0 while none is needed, and negative if the system refuses one */
};

DEFINE_VECTOR(keeper_vector, struct keeper)

/** Finds the executable of @watched, which has it open as @fd. */
void keepers_add(struct keeper_vector *keepers, const struct watched *watched, uint32_t fd);

/** Starts and ends keepers, so that exactly the files have one which some of @processes run. Of the
 *  other files, it forgets those that no child of a fork can still turn out to run. */
void keepers_settle(struct keeper_vector *keepers, const struct watched_vector *processes,
                    const struct stray_vector *strays, bool expects_child);

/** In a copy of dowse: the keepers end with the original. */
void keepers_disown(struct keeper_vector *keepers);

void keepers_deinit(struct keeper_vector *keepers);
