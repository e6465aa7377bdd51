/* A tracked process at rest: no thread runs, and none is half-way through an allocation. */
#pragma once

#include "ledger/layout/layout.h"
#include "ledger/reader/reader.h"
#include "target/target.h"

struct standstill {
    struct ledger *ledger;
    struct target *target;
    struct ledger_copy *copy;
    bool is_unsettled; /* a thread would not leave the allocator, so a block may be missing */
};

/** Stops process @pid, whose ledger is @ledger. @waiting_tid is a thread of it that is waiting for
 *  an answer, or 0; if it is the only one, no ptrace is needed, and the target lists no thread. */
struct error *standstill_begin(struct standstill *standstill, struct ledger *ledger, pid_t pid,
                               pid_t waiting_tid);

/** Whether thread @tid, or else any other, is half-way through an allocation. */
bool standstill_has_busy_thread(const struct target *target, const struct ledger_copy *copy,
                                uint32_t tid, bool is_that_one);

/** Under `attach`: whether @thread is half-way through an allocation. One that waits in the kernel
 *  for dowse is not. */
bool standstill_is_in_agent(const struct target *target, const struct ledger_copy *copy,
                            const struct target_thread *thread);

/** Lets the process go on, and releases the target and any copy that was not taken out. */
void standstill_end(struct standstill *standstill);

/** Does nothing unless @layout is that of `check` or `usage`. A thread that was running the
 *  program's code keeps a rip in the engine's cache, so its frames have no names. */
void engine_threads_restore(struct target *target, const struct ledger_layout *layout);
