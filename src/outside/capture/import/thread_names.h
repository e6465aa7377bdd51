/* The names of a running process's threads. A ledger has each as it was when the thread first used
 * the allocator, and a thread is often named later, or by another. */
#pragma once

#include "ledger/reader/reader.h"

struct thread_name {
    char text[16]; /* empty if the thread is gone */
};

struct thread_name thread_name_read(pid_t pid, pid_t tid);

/** Brings up to date, in @ledger and in its @copy, the names of the threads that have allocated and
 *  freed the block of @error. */
void thread_names_refresh(struct ledger *ledger, struct ledger_copy *copy,
                          const struct ledger_error *error);
