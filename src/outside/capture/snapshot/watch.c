#include "capture/snapshot/watch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/census/series_bands.h"
#include "base/clock.h"
#include "capture/run/launch.h"
#include "capture/snapshot/snapshot_recording.h"
#include "recording/file.h"

enum {
    FIRST_DELAY_US = 100000, /* for a program to get going */
    MOST_WARNINGS = 12,
    /* The whole file is written after each census. */
    MOST_CENSUSES = 20000,
    MOST_ROWS = 2000000,
};

struct watch {
    const struct watch_options *options;
    struct watch_outcome *outcome;
    pid_t pid;
    struct pollfd ends[2]; /* the process's end, and a signal to stop */
    struct module_cache cache;
    uint64_t interval_us, count;
    struct error *unread; /* why the last census failed, or NULL */
};

static void watch_deinit(struct watch *watch)
{
    close_cleanup(&watch->ends[0].fd);
    close_cleanup(&watch->ends[1].fd);
    module_cache_deinit(&watch->cache);
    error_destroy_cleanup(&watch->unread);
}

static uint32_t carry_text(struct recording *to, const struct recording *from, uint32_t string)
{
    return strings_intern(&to->strings, recording_text(from, string));
}

/* Each time, since the process may go on to run another program. */
static void describe(struct recording *recording, const struct recording *moment)
{
    struct u32_vector arguments = recording->process.arguments;
    if (moment->process.arguments.count) {
        arguments.count = 0;
        recording->process = moment->process;
    }
    VECTOR_EACH (argument, &moment->process.arguments)
        u32_vector_push(&arguments, carry_text(recording, moment, *argument));
    recording->process.arguments = arguments;
    recording->process.pid = moment->process.pid;
    recording->process.executable = carry_text(recording, moment, moment->process.executable);
    recording->why_unchecked = strings_intern(&recording->strings, "these are only censuses");
    VECTOR_EACH (warning, &moment->warnings)
        if (recording->warnings.count < MOST_WARNINGS)
            recording_warn(recording, "In at least one census: %s",
                           recording_text(moment, *warning));
}

static void thin_out(struct watch *watch)
{
    struct recording *recording = watch->outcome->recording;
    const struct series *series = &recording->series;
    if (series->censuses.count < 3 ||
        (series->censuses.count <= MOST_CENSUSES && series->rows.count <= MOST_ROWS))
        return;
    series_halve(&recording->series);
    watch->interval_us *= 2;
    recording_remark(
        recording, "There were too many censuses to keep. Every second one was dropped, and later "
                   "ones were taken less often.");
}

static struct error *save(struct watch *watch)
{
    struct watch_outcome *outcome = watch->outcome;
    struct error *error =
        outcome->path
            ? NULL
            : snapshot_recording_path(outcome->recording, watch->options->output, &outcome->path);
    return error ?: recording_save(outcome->recording, outcome->path);
}

static struct error *read_census(struct watch *watch)
{
    const struct snapshot_options options = {.casts = watch->options->casts};
    SCOPED(snapshot_source_deinit) struct snapshot_source source;
    AUTO(recording_destroy) struct recording *moment = NULL;
    struct error *error = snapshot_source_copy(
        &source, watch->pid, &(struct source_options){.period_us = watch->interval_us});
    if (error || (error = snapshot_recording_create(&source, &options, &watch->cache, &moment)))
        return error;
    if (!watch->outcome->recording)
        watch->outcome->recording = recording_create();
    error =
        series_add_snapshot(watch->outcome->recording, moment, 0, &watch->options->ignored_edges);
    describe(watch->outcome->recording, moment);
    return error;
}

/* A program that dowse started may not have a heap yet, or may be a script that runs the real one.
 */
static struct error *take_census(struct watch *watch)
{
    struct error *error = read_census(watch);
    struct recording *recording = watch->outcome->recording;
    if (error && !recording && watch->options->pid)
        return error;
    if (error && error->code == ESRCH) {
        error_destroy(error);
        return NULL;
    }
    error_destroy_cleanup(&watch->unread);
    watch->unread = error;
    if (error && recording && recording->warnings.count < MOST_WARNINGS)
        recording_warn(recording, "A census could not be taken: %s.", error->message);
    if (error)
        return NULL;
    watch->count++;
    thin_out(watch);
    if (!(error = save(watch)) && watch->options->on_census)
        watch->options->on_census(recording);
    return error;
}

/* Whether the watch goes on. */
static bool sleep_until(struct watch *watch, uint64_t due_us)
{
    for (;;) {
        uint64_t left_us = due_us - min_u64(clock_us(CLOCK_MONOTONIC), due_us);
        struct timespec left = {(time_t)(left_us / 1000000), (long)(left_us % 1000000 * 1000)};
        int ready = ppoll(watch->ends, ARRAY_COUNT(watch->ends), &left, NULL);
        if (ready >= 0)
            return !ready;
    }
}

static struct error *take_censuses(struct watch *watch)
{
    const struct watch_options *options = watch->options;
    uint64_t due_us = clock_us(CLOCK_MONOTONIC);
    due_us += options->pid ? 0 : min_u64(options->interval_us, FIRST_DELAY_US);
    struct error *error = NULL;
    while (!error && (!options->most_censuses || watch->count < options->most_censuses) &&
           sleep_until(watch, due_us)) {
        error = take_census(watch);
        due_us = max_u64(due_us + watch->interval_us,
                         clock_us(CLOCK_MONOTONIC) + watch->interval_us / 2);
    }
    return error;
}

static struct error *start(struct watch *watch)
{
    const struct watch_options *options = watch->options;
    struct error *error = snapshot_recording_check_path(options->output);
    if (!error && !watch->pid) {
        error = launch_program(options->command, (struct launch_options){0}, &watch->pid);
        watch->outcome->run.could_not_run = error && error->code;
    } else if (!error) {
        sigset_t stops;
        sigemptyset(&stops);
        sigaddset(&stops, SIGINT);
        sigaddset(&stops, SIGTERM);
        sigprocmask(SIG_BLOCK, &stops, NULL);
        watch->ends[1].fd = signalfd(-1, &stops, SFD_CLOEXEC);
    }
    if (error || (watch->ends[0].fd = pidfd_open(watch->pid, 0)) >= 0)
        return error;
    return error_new("there is no process %d", watch->pid);
}

static void await_ending(struct watch *watch)
{
    int *status = &watch->outcome->run.wait_status;
    bool is_child = !watch->options->pid;
    while (is_child && !launch_reap(status))
        poll(watch->ends, 1, -1);
    if (is_child)
        launch_finish();
    struct recording *recording = watch->outcome->recording;
    if (!recording)
        return;
    struct process_info *process = &recording->process;
    process->duration_us =
        max_u64(clock_us(CLOCK_REALTIME), process->start_unix_us) - process->start_unix_us;
    if (is_child)
        run_note_ending(recording, *status);
    else if (poll(watch->ends, 1, 0) > 0)
        process->ending = ENDING_UNKNOWN;
}

struct error *watch_run(const struct watch_options *options, struct watch_outcome *outcome)
{
    SCOPED(watch_deinit)
    struct watch watch = {.options = options,
                          .outcome = outcome,
                          .pid = options->pid,
                          .ends = {{.fd = -1, .events = POLLIN}, {.fd = -1, .events = POLLIN}},
                          .interval_us = options->interval_us};
    struct error *error = start(&watch);
    if (error)
        return error;
    error = take_censuses(&watch);
    await_ending(&watch);
    if (error || outcome->recording)
        return error ?: save(&watch);
    if (watch.unread)
        return error_context(TAKE(watch.unread), "no census could be taken");
    error =
        error_new("process %d ended before its first census; try a shorter --interval", watch.pid);
    error->code = ESRCH;
    return error;
}

void watch_outcome_deinit(struct watch_outcome *outcome)
{
    recording_destroy_cleanup(&outcome->recording);
    free(outcome->path);
}
