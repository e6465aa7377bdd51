/* Reads the heaps of a process at one moment into a snapshot, and names what it finds. */
#pragma once

#include "capture/import/module_cache.h"
#include "capture/snapshot/resident.h"
#include "capture/snapshot/snapshot_source.h"
#include "recording/recording.h"

struct snapshot_options {
    bool keeps_data;
    struct text_vector casts;           /* each is TYPE.FIELD=TYPE */
    bool skips_mappings;                /* the program's own then stay roots */
    const struct debug_search *search;  /* or NULL */
    void (*on_stage)(const char *work); /* or NULL; told what comes next, as "Finding pointers" */
};

/** The reading of one snapshot. The caller sets the first group. */
struct snapshot_job {
    const struct snapshot_source *source;
    const struct snapshot_options *options;
    struct module_cache *cache;
    struct recording *recording; /* takes the snapshot's text, and any warnings */

    struct target_module_vector modules; /* the program is the first */
    struct known_module_vector files;    /* one for each of those */
    struct known_module_vector tracked;  /* by the ledger's numbers, NULL where unknown */
    struct resident_findings resident;   /* of a tracked process */
};

/** Fills the zeroed @out, but for its cause. Its sites are as the ledger numbers them. */
struct error *snapshot_job_run(struct snapshot_job *job, struct snapshot *out);
void snapshot_job_deinit(struct snapshot_job *job);

/** @sites is what profile_import gave. */
void snapshot_renumber_sites(struct snapshot *snapshot, const uint32_t *sites, size_t site_count);
