/* The snapshots that `dowse run --snapshot` takes of one process, until it has a recording. */
#pragma once

#include "capture/snapshot/snapshot.h"

/** Zeroed, it asks for none. */
struct snapshot_plan {
    bool at_exit, at_peak;
    uint64_t interval_us; /* or 0 */
    struct snapshot_options options;
};

struct snapshotter;

/** All the arguments must outlive it. */
struct snapshotter *snapshotter_create(const struct snapshot_plan *plan, struct ledger *ledger,
                                       struct module_cache *cache);
void snapshotter_destroy(struct snapshotter *snapshotter);

/** Takes those that are due. A process that @is_ending waits for dowse. */
void snapshotter_serve(struct snapshotter *snapshotter, bool is_ending);

/** A new recording with the snapshots so far and their warnings. Their sites are still the
 * ledger's: snapshotter_renumber follows, with what profile_import gave for @site_count sites. */
struct recording *snapshotter_hand_over(struct snapshotter *snapshotter);
void snapshotter_renumber(struct snapshotter *snapshotter, struct recording *recording,
                          const uint32_t *sites, uint32_t site_count);

/** Takes the snapshots back from the recording of a process that is still running. */
void snapshotter_take_back(struct snapshotter *snapshotter, struct recording *recording);
