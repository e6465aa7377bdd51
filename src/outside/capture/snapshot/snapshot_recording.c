#include "capture/snapshot/snapshot_recording.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "capture/import/caveats.h"
#include "capture/import/profile.h"
#include "capture/run/output_path.h"
#include "recording/file.h"

/* A process that is gone keeps only its number. */
static void describe_live(struct recording *recording, pid_t pid)
{
    struct process_info *process = &recording->process;
    process->pid = pid;
    process->ending = ENDING_RUNNING;
    SCOPED(buffer_deinit) struct buffer arguments = files_text("/proc/%d/cmdline", pid);
    for (size_t at = 0; at < arguments.count; at += strlen(arguments.items + at) + 1)
        u32_vector_push(&process->arguments,
                        strings_intern(&recording->strings, arguments.items + at));

    /* The fields follow the command's name, which may hold any character. */
    SCOPED(buffer_deinit) struct buffer status = files_text("/proc/%d/stat", pid);
    const char *fields = strrchr(status.items, ')');
    uint64_t start_ticks;
    if (!fields ||
        sscanf(fields,
               ") %*c %" SCNu32 "%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%*s%" SCNu64,
               &process->parent_pid, &start_ticks) != 2)
        return;
    uint64_t now_us = clock_us(CLOCK_BOOTTIME);
    process->duration_us = now_us - min_u64(start_ticks * 1000000 / sysconf(_SC_CLK_TCK), now_us);
    process->start_unix_us = clock_us(CLOCK_REALTIME) - process->duration_us;
}

static uint32_t find_depth_limit(const struct target *target)
{
    struct ledger_control control = {0};
    VECTOR_EACH (mapping, &target->mappings)
        if (mapping->shared && strcmp(basename(mapping->path), LEDGER_CONTROL_NAME) == 0 &&
            target_read(target, mapping->range.start, &control, sizeof control) &&
            control.magic == LEDGER_MAGIC)
            return control.depth_limit;
    return 0;
}

static void add_profile(struct snapshot_job *job, struct snapshot *snapshot)
{
    struct recording *recording = job->recording;
    const struct ledger_copy *counters = job->source->counters;
    recording->process.arguments.count = 0;
    profile_describe_process(recording, &counters->header);
    recording->process.duration_us = snapshot->time_us;
    recording->process.depth_limit = find_depth_limit(job->source->target);
    SCOPED(import_deinit) struct import import = import_init(recording, counters, &job->tracked);
    AUTO(free) uint32_t *sites = profile_import(&import);
    recording->peak_time_us = min_u64(recording->peak_time_us, snapshot->time_us);
    snapshot_renumber_sites(snapshot, sites, counters->counts[LEDGER_SITES]);
    resident_import(recording, &job->resident, counters, sites);
    if (job->files.count)
        caveats_add(recording, counters, job->files.items[0]);
}

struct error *snapshot_recording_create(const struct snapshot_source *source,
                                        const struct snapshot_options *options,
                                        struct module_cache *cache, struct recording **out)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    struct process_info *process = &recording->process;
    process->pid = source->target->pid;
    if (!source->is_core)
        describe_live(recording, source->target->pid);
    recording->why_unchecked = strings_intern(&recording->strings, "this is only a snapshot");
    snapshot_vector_push(
        &recording->snapshots,
        (struct snapshot){.cause = source->is_core ? SNAPSHOT_CORE : SNAPSHOT_ASKED,
                          .time_us = process->duration_us});
    struct snapshot *snapshot = recording->snapshots.items;

    SCOPED(snapshot_job_deinit)
    struct snapshot_job job = {
        .source = source, .options = options, .cache = cache, .recording = recording};
    struct error *error = snapshot_job_run(&job, snapshot);
    if (error)
        return error;
    process->executable = strings_intern(&recording->strings,
                                         job.modules.count ? job.modules.items[0].path : "unknown");
    if (source->counters)
        add_profile(&job, snapshot);
    *out = TAKE(recording);
    return NULL;
}

struct error *snapshot_recording_path(const struct recording *recording, const char *pattern,
                                      char **out)
{
    struct error *error = output_path_of(pattern, true, recording, out);
    if (error || pattern)
        return error;
    AUTO(free) char *plain = memory_string(*out);
    int stem_length = (int)(strlen(plain) - strlen(".dowse"));
    bool is_reserved = recording->process.depth_limit;
    for (size_t number = is_reserved ? 1 : 2; is_reserved || access(*out, F_OK) == 0;
         number++, is_reserved = false) {
        free(*out);
        *out = memory_format("%.*s.%zu.dowse", stem_length, plain, number);
    }
    return NULL;
}

struct error *snapshot_recording_check_path(const char *pattern)
{
    struct output_name name = {pattern, "snapshot", getpid(), true, NULL};
    AUTO(free) char *path = NULL;
    struct error *error = output_path_expand(&name, &path);
    return error || (pattern && strstr(pattern, "%p")) ? error : output_check(path);
}
