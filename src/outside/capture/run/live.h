/* The profile of a process that some `dowse run` is recording, read without stopping it. */
#pragma once

#include "capture/run/watched.h"
#include "target/target.h"

struct live {
    struct module_cache cache;
    struct watched *watched;
};

/** The ledger that the process has mapped, or NULL. */
struct ledger *live_find_ledger(const struct target *target);

/** The process that the dowse with @pid records, or else @pid. */
pid_t live_program(pid_t pid);

/** @pid may also be that of the `dowse run`. */
struct error *live_open(pid_t pid, struct live **out);

/** Takes over @ledger. */
struct live *live_create(struct ledger *ledger);
void live_destroy(struct live *live);
DEFINE_CLEANUP(live_destroy, struct live)

/** False once the process has ended, or has gone on to another program. */
bool live_is_running(const struct live *live);

/** The profile so far. @explains_resident is as for watched_record_so_far. */
struct error *live_record(struct live *live, bool explains_resident, struct recording **out);
