#include "capture/snapshot/snapshotter.h"

#include <errno.h>

#include "base/clock.h"

enum {
    PEAK_RISE_PERCENT = 10,
    /* The process waits for its snapshot at its next call of the allocator, when the block that
     * made the peak has reached its owner. One that makes no such call is copied after this long.
     */
    PEAK_PATIENCE_US = 500000,
    /* They all stay in memory until the end, at some 50 bytes an object. */
    MOST_SNAPSHOTS = 256,
    MOST_OBJECTS = 40000000,
};

struct snapshotter {
    const struct snapshot_plan *plan;
    struct ledger *ledger;
    struct module_cache *cache;
    pid_t pid;
    struct recording *store;        /* has only strings, warnings, gaps and snapshots */
    struct u32_vector ledger_sites; /* for each site of the recording that was handed over */

    /* Copies that are read only at the end. */
    struct snapshot_source peak, exit;

    uint64_t risen_us; /* when the heap was first seen above its mark, or 0 */
    uint64_t interval_us, due_us;
};

struct snapshotter *snapshotter_create(const struct snapshot_plan *plan, struct ledger *ledger,
                                       struct module_cache *cache)
{
    struct snapshotter *snapshotter = NEW(struct snapshotter);
    *snapshotter = (struct snapshotter){
        .plan = plan,
        .ledger = ledger,
        .cache = cache,
        .pid = (pid_t)ledger->header->pid,
        .store = recording_create(),
        .interval_us = plan->interval_us,
        .due_us = clock_us(CLOCK_MONOTONIC) + plan->interval_us,
    };
    return snapshotter;
}

void snapshotter_destroy(struct snapshotter *snapshotter)
{
    snapshot_source_deinit(&snapshotter->peak);
    snapshot_source_deinit(&snapshotter->exit);
    recording_destroy(snapshotter->store);
    u32_vector_deinit(&snapshotter->ledger_sites);
    free(snapshotter);
}

static void note_failure(struct snapshotter *snapshotter, struct error *error)
{
    recording_warn(snapshotter->store, "A snapshot could not be taken: %s.", error->message);
    error_destroy(error);
}

static void drop(struct snapshot_vector *snapshots, enum snapshot_cause cause, unsigned kept_one_in)
{
    size_t kept = 0, seen = 0;
    VECTOR_EACH (snapshot, snapshots) {
        if (snapshot->cause != cause || (kept_one_in && seen++ % kept_one_in == 0))
            snapshots->items[kept++] = *snapshot;
        else
            snapshot_deinit(snapshot);
    }
    snapshots->count = kept;
}

/* Releases @source, which may be empty. */
static void read_source(struct snapshotter *snapshotter, struct snapshot_source *source,
                        enum snapshot_cause cause)
{
    if (!source->target)
        return;
    SCOPED(snapshot_job_deinit)
    struct snapshot_job job = {.source = source,
                               .options = &snapshotter->plan->options,
                               .cache = snapshotter->cache,
                               .recording = snapshotter->store};
    struct snapshot snapshot = {.cause = cause, .time_us = source->time_us};
    struct error *error = snapshot_job_run(&job, &snapshot);
    snapshot_source_deinit(source);
    if (error) {
        snapshot_deinit(&snapshot);
        note_failure(snapshotter, error);
        return;
    }
    struct snapshot_vector *snapshots = &snapshotter->store->snapshots;
    if (cause == SNAPSHOT_PEAK)
        drop(snapshots, SNAPSHOT_PEAK, 0);
    size_t place = snapshot_vector_push(snapshots, snapshot);
    for (; place > 0 && snapshots->items[place - 1].time_us > snapshot.time_us; place--)
        snapshots->items[place] = snapshots->items[place - 1];
    snapshots->items[place] = snapshot;
}

/* Replaces @source, unless the copy fails. */
static void copy_process(struct snapshotter *snapshotter, struct snapshot_source *source,
                         enum snapshot_cause cause)
{
    struct source_options options = {.starts_era = cause == SNAPSHOT_INTERVAL,
                                     .period_us = snapshotter->interval_us};
    SCOPED(snapshot_source_deinit) struct snapshot_source fresh;
    struct error *error = snapshot_source_copy(&fresh, snapshotter->pid, &options);
    /* It may have just ended, or run another program. */
    bool is_other = fresh.ledger && fresh.ledger->inode != snapshotter->ledger->inode;
    if (error && error->code == ESRCH)
        error_destroy(error);
    else if (error)
        note_failure(snapshotter, error);
    if (error || is_other)
        return;
    const struct ledger_header *header = snapshotter->ledger->header;
    fresh.time_us = header->clock_us - min_u64(header->start_us, header->clock_us);
    snapshot_source_deinit(source);
    *source = fresh;
    fresh = (struct snapshot_source){0};
    if (source->is_held || cause == SNAPSHOT_INTERVAL)
        read_source(snapshotter, source, cause);
}

static void serve_peak(struct snapshotter *snapshotter, bool is_ending)
{
    const struct ledger_header *header = snapshotter->ledger->header;
    bool has_risen = header->attention & LEDGER_RISEN;
    uint64_t now_us = clock_us(CLOCK_MONOTONIC);
    if (has_risen && !snapshotter->risen_us)
        snapshotter->risen_us = now_us;
    if (has_risen && (header->waiting_count || now_us - snapshotter->risen_us > PEAK_PATIENCE_US)) {
        uint64_t bytes = snapshotter->ledger->header->peak_bytes;
        copy_process(snapshotter, &snapshotter->peak, SNAPSHOT_PEAK);
        ledger_set_mark(snapshotter->ledger, bytes + bytes * PEAK_RISE_PERCENT / 100 + 1);
        snapshotter->risen_us = 0;
    }
    if (is_ending)
        ledger_set_mark(snapshotter->ledger, 0);
}

static void thin_out(struct snapshotter *snapshotter)
{
    struct recording *store = snapshotter->store;
    size_t objects = VECTOR_SUM(snapshot, &store->snapshots, heap_graph_count(&snapshot->graph));
    if (store->snapshots.count < 3 ||
        (store->snapshots.count <= MOST_SNAPSHOTS && objects <= MOST_OBJECTS))
        return;
    drop(&store->snapshots, SNAPSHOT_INTERVAL, 2);
    snapshotter->interval_us *= 2;
    recording_warn(store,
                   "There were too many snapshots to keep. Every second one was dropped, and later "
                   "ones were taken less often.");
}

void snapshotter_serve(struct snapshotter *snapshotter, bool is_ending)
{
    if (snapshotter->plan->at_peak)
        serve_peak(snapshotter, is_ending);
    if (is_ending && snapshotter->plan->at_exit)
        copy_process(snapshotter, &snapshotter->exit, SNAPSHOT_EXIT);
    if (is_ending || !snapshotter->interval_us || clock_us(CLOCK_MONOTONIC) < snapshotter->due_us)
        return;
    struct snapshot_source source = {0};
    copy_process(snapshotter, &source, SNAPSHOT_INTERVAL);
    thin_out(snapshotter);
    snapshotter->due_us = max_u64(snapshotter->due_us + snapshotter->interval_us,
                                  clock_us(CLOCK_MONOTONIC) + snapshotter->interval_us / 2);
}

struct recording *snapshotter_hand_over(struct snapshotter *snapshotter)
{
    read_source(snapshotter, &snapshotter->peak, SNAPSHOT_PEAK);
    read_source(snapshotter, &snapshotter->exit, SNAPSHOT_EXIT);
    struct recording *store = snapshotter->store, *recording = recording_create();
    /* In this order they keep their numbers. */
    VECTOR_EACH (text, &store->strings.texts)
        strings_intern(&recording->strings, *text);
    u32_vector_push_all(&recording->warnings, &store->warnings);
    unchecked_vector_push_all(&recording->unchecked, &store->unchecked);
    recording->snapshots = store->snapshots;
    store->snapshots = (struct snapshot_vector){0};
    return recording;
}

void snapshotter_renumber(struct snapshotter *snapshotter, struct recording *recording,
                          const uint32_t *sites, uint32_t site_count)
{
    snapshotter->ledger_sites.count = 0;
    u32_vector_reserve(&snapshotter->ledger_sites, recording->sites.count);
    for (uint32_t site = 0; site < site_count; site++)
        if (sites[site] != NO_INDEX)
            snapshotter->ledger_sites.items[sites[site]] = site;
    VECTOR_EACH (snapshot, &recording->snapshots)
        snapshot_renumber_sites(snapshot, sites, site_count);
}

void snapshotter_take_back(struct snapshotter *snapshotter, struct recording *recording)
{
    VECTOR_EACH (snapshot, &recording->snapshots) {
        snapshot_renumber_sites(snapshot, snapshotter->ledger_sites.items, recording->sites.count);
        snapshot_vector_push(&snapshotter->store->snapshots, *snapshot);
    }
    recording->snapshots.count = 0;
}
