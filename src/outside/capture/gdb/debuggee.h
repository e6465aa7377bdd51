/* A process that has the desk of ledger/layout/debug_layout.h, as dowse sees it. Nothing that it
 * answers is trusted. It is only for the thread that serves gdb, and needs no ptrace. */
#pragma once

#include "capture/run/live.h"
#include "ledger/layout/debug_layout.h"

struct debuggee {
    /** Has the stopped process carry out @order with `data`, and returns its answer. */
    int64_t (*carry_out)(struct debuggee *debuggee, struct debug_order order);
    union desk_data data;
    struct debug_desk *desk;
    pid_t pid;
    int pidfd;
    struct debug_stop stop; /* the last one */
    struct live *live;      /* its ledger as of that stop, or NULL */

    const char *folder; /* the run's */
    const struct debug_search *search;
};

/** For the desk's owner. The caller has set `desk`, `folder` and `search`, and zeroed the rest. */
void debuggee_init(struct debuggee *debuggee, pid_t pid);
void debuggee_deinit(struct debuggee *debuggee);

bool debuggee_is_gone(const struct debuggee *debuggee);

/** Waits a few milliseconds at most. True if the process has stopped, and `stop` is new. */
bool debuggee_await_stop(struct debuggee *debuggee);

/** Asks the running process to stop. */
void debuggee_interrupt(const struct debuggee *debuggee);
void debuggee_kill(const struct debuggee *debuggee);

/** Its program's path, as far as that is known. Released with free(). */
char *debuggee_executable(const struct debuggee *debuggee);

/* The rest is for a process that is stopped. */

static inline int64_t debuggee_order(struct debuggee *debuggee, struct debug_order order)
{
    return debuggee->carry_out(debuggee, order);
}

/** Copies memory up to the first byte that cannot be read, and returns the count. */
size_t debuggee_read(struct debuggee *debuggee, uint64_t address, void *out, size_t bytes);

/** 0 if it cannot be read. */
uint64_t debuggee_word(struct debuggee *debuggee, uint64_t address);
bool debuggee_write(struct debuggee *debuggee, uint64_t address, struct bytes bytes);

/** The oldest first. */
struct u32_vector debuggee_threads(struct debuggee *debuggee);
bool debuggee_get_registers(struct debuggee *debuggee, uint32_t tid, struct debug_registers *out);

/** Empty if it is unknown. */
void debuggee_name_thread(const struct debuggee *debuggee, uint32_t tid, char out[16]);

/** The process with its threads, which have the program's own registers. */
struct error *debuggee_open_target(struct debuggee *debuggee, struct target **out);

/** A target's form of @registers. */
struct target_thread debuggee_target_thread(uint32_t tid, const struct debug_registers *registers);
