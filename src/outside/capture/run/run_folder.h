/* The folder in memory where the processes of one run keep their ledgers, and its control page. */
#pragma once

#include <dirent.h>

#include "base/error.h"
#include "ledger/layout/layout.h"

/** Names another place for the folder than the usual ones. */
#define RUN_FOLDER_VARIABLE "DOWSE_TMPDIR"

struct run_folder {
    char *path;
    struct ledger_control *control;
};

/** The folders that may hold the folder of a run, best first, and then NULL. */
const char *const *run_folder_parents(void);

/** The first of those that has room for a large run, or else the one with the most. */
const char *run_folder_parent(void);

/** The calling thread serves the run until it ends or destroys the folder. */
struct error *run_folder_create(struct run_folder **out);

/** Removes the folder with all that is in it. Processes that are left run on unwatched. */
void run_folder_destroy(struct run_folder *folder);
DEFINE_CLEANUP(run_folder_destroy, struct run_folder)

/** Removes a folder that nobody serves. */
void run_folder_remove(const char *path);

/** The ledgers of a folder in the order of their making, as scandir gives them. */
int run_folder_list_ledgers(const char *path, struct dirent ***entries);

/** In a forked child of the process that serves: serves as well, so that the other may end. */
void run_folder_take_over(struct run_folder *folder);

/** Does what a LETTER_FILE asks. */
void run_folder_lend(const struct run_folder *folder, const struct letter *letter);

/** Wakes run_folder_wait. Safe in a signal handler. */
void run_folder_ring(struct run_folder *folder);

/** Waits until the doorbell is no longer @heard, for @most_us at the longest. */
void run_folder_wait(struct run_folder *folder, uint32_t heard, uint64_t most_us);
