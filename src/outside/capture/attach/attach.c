#include "capture/attach/attach.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "capture/attach/insertion.h"
#include "capture/attach/removal.h"
#include "capture/attach/vetting.h"
#include "capture/run/output_path.h"
#include "capture/run/serving.h"
#include "recording/output.h"
#include "target/identity.h"

enum {
    MOST_TRIES = 8,
    FIRST_RETRY_US = 1000,
    SHORTEST_TICK_US = 1000,
    LONGEST_TICK_US = 10000,
    TICKS_PER_RUN = 100,
};

struct attachment {
    const struct attach_wish *wish;
    struct run run; /* whose only process is the first */
    struct attach_plan plan;
    struct insertion insertion;
    struct watched *watched;
    sigset_t interrupts;
    char *newcomer; /* a module with an allocator that was loaded too late, or NULL */
};

static void attachment_deinit(struct attachment *attachment)
{
    struct run *run = &attachment->run;
    if (attachment->watched) {
        watched_destroy(attachment->watched);
        close(attachment->insertion.memory);
    }
    watched_vector_deinit(&run->processes);
    attach_plan_deinit(&attachment->plan);
    module_cache_deinit(&run->cache);
    run_folder_destroy_cleanup(&run->folder);
    free(attachment->newcomer);
}

static uint64_t time_us(const struct attachment *attachment)
{
    return clock_us(CLOCK_MONOTONIC) - attachment->run.start_us;
}

/* The process must never be left stopped, or waiting for a dowse that is. A shell's background job
 * ignores SIGINT, but one that is blocked still comes. */
static void take_signals(sigset_t *interrupts)
{
    sigemptyset(interrupts);
    sigaddset(interrupts, SIGINT);
    sigaddset(interrupts, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(interrupts, SIGHUP);
    sigset_t blocked = *interrupts;
    sigaddset(&blocked, SIGTSTP);
    sigaddset(&blocked, SIGTTOU);
    sigaddset(&blocked, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
}

static struct error *make_folder(struct run *run)
{
    const struct run_options *options = run->options;
    struct output_name name = {options->output, "attach", run->first_pid, true, NULL};
    AUTO(free) char *path = NULL;
    struct error *error = output_path_expand(&name, &path);
    if (error || (error = output_check(path)) || (error = run_folder_create(&run->folder)))
        return error;
    struct ledger_control *control = run->folder->control;
    control->depth_limit = options->depth_limit;
    control->sample_bytes = options->sample_bytes;
    control->keep_leftovers = options->keep_leftovers;
    control->watches_peak = options->snapshots.at_peak;
    return NULL;
}

static struct error *try_to_attach(struct attachment *attachment, const struct agent_image *image)
{
    struct run *run = &attachment->run;
    pid_t pid = run->first_pid, tid = identity_live_thread(pid) ?: pid;
    bool is_trusted = attachment->wish->trusts_filters, is_left;
    AUTO(target_destroy) struct target *running = NULL;
    attach_plan_deinit(&attachment->plan);
    struct error *error;
    if ((error = target_open_process(tid, &running)) || (error = vetting_of_running(running)) ||
        (error = removal_refuse_if_tracked(running)) ||
        (error = removal_run(pid, is_trusted, &is_left)) ||
        (error = attach_plan_init(&attachment->plan, tid, &run->cache)))
        return error;
    run->start_us = clock_us(CLOCK_MONOTONIC);
    run->start_unix_us = clock_us(CLOCK_REALTIME);
    return insertion_run(
        &(struct insertion_wish){pid, &attachment->plan, image, run->folder, is_trusted},
        &attachment->insertion);
}

static struct error *start(struct attachment *attachment)
{
    struct run *run = &attachment->run;
    pid_t pid = run->first_pid = (pid_t)identity_status_number(attachment->wish->pid, "Tgid", 0);
    if (!pid || pid == getpid())
        return error_new("there is no process %d", attachment->wish->pid);
    SCOPED(agent_image_deinit) struct agent_image image;
    struct error *error = agent_image_init(&image) ?: make_folder(run);
    if (error)
        return error;
    for (unsigned tries = 1;
         (error = try_to_attach(attachment, &image)) && error->code == EAGAIN && tries < MOST_TRIES;
         tries++) {
        error_destroy(error);
        usleep(FIRST_RETRY_US << tries);
    }
    if (error)
        return error_context(error, "cannot attach to process %d", pid);
    attachment->watched =
        watched_create(attachment->insertion.ledger, &run->cache, &run->options->snapshots, 0);
    watched_vector_push(&run->processes, attachment->watched);
    attachment->wish->on_attached(pid, path_base(attachment->watched->executable->path),
                                  attachment->insertion.pause_us);
    return NULL;
}

/* Memory that a process has left behind, by ending or by an exec, can no longer be read. */
static bool has_agent(const struct attachment *attachment)
{
    uint32_t phase;
    return pread(attachment->insertion.memory, &phase, sizeof phase,
                 (off_t)attachment->insertion.phase_address) == sizeof phase;
}

static void look_for_newcomer(struct attachment *attachment)
{
    pid_t pid = attachment->run.first_pid;
    SCOPED(attach_plan_deinit) struct attach_plan later;
    error_destroy(
        attach_plan_init(&later, identity_live_thread(pid) ?: pid, &attachment->run.cache));
    const char *path = attach_plan_find_newcomer(&attachment->plan, &later);
    if (path && !attachment->newcomer)
        attachment->newcomer = memory_string(path_base(path));
}

/* The thread has given the ID that it has in its own PID namespace. */
static void translate_ending(pid_t pid, struct ledger_ending *ending)
{
    AUTO(free) char *pattern = memory_format("/proc/%d/task/*", pid);
    SCOPED(globfree) glob_t tasks = {0};
    glob(pattern, GLOB_NOSORT, NULL, &tasks);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        pid_t tid = atoi(path_base(tasks.gl_pathv[i]));
        if (identity_own_pid(tid) == (pid_t)ending->tid) {
            ending->tid = tid;
            return;
        }
    }
}

static void answer_letters(struct attachment *attachment)
{
    struct watched *watched = attachment->watched;
    struct mail letters[MAILBOX_PLACES];
    size_t count = mail_collect(&attachment->run.folder->control->mailbox, letters);
    for (struct mail *mail = letters; mail < letters + count; mail++) {
        if (mail->letter.kind == LETTER_PEAK) {
            watched_serve(watched, time_us(attachment));
        } else if (mail->letter.kind == LETTER_ENDING && !watched->recording) {
            look_for_newcomer(attachment);
            translate_ending(watched->pid, &watched->ledger->header->ending);
            watched_end(watched, time_us(attachment), mail);
        }
        mail_answer(mail);
    }
}

static void serve(struct attachment *attachment)
{
    struct run *run = &attachment->run;
    uint64_t end_us = attachment->wish->duration_us ?: UINT64_MAX;
    for (;;) {
        uint32_t heard = run->folder->control->mailbox.doorbell;
        answer_letters(attachment);
        uint64_t now_us = time_us(attachment);
        run->folder->control->clock_us = now_us;
        if (attachment->watched->recording || !has_agent(attachment) || now_us >= end_us ||
            sigtimedwait(&attachment->interrupts, NULL, &(struct timespec){0}) > 0)
            return;
        watched_serve(attachment->watched, now_us);
        serving_export_if_due(run);
        uint64_t tick_us = max_u64(now_us / TICKS_PER_RUN, SHORTEST_TICK_US);
        run_folder_wait(run->folder, heard, min_u64(tick_us, LONGEST_TICK_US));
    }
}

/* Threads that wait for an answer are inside the agent, and must leave it first. */
static void let_go(struct attachment *attachment)
{
    const struct insertion *insertion = &attachment->insertion;
    errand_write(insertion->memory, insertion->phase_address, &(uint32_t){0}, sizeof(uint32_t));
    ledger_set_mark(insertion->ledger, 0);
    attachment->run.folder->control->magic = 0;
    answer_letters(attachment);
    if (insertion->ledger->header->has_ended || !has_agent(attachment))
        return;
    bool is_left = false;
    AUTO(error_destroy)
    struct error *error =
        removal_run(attachment->run.first_pid, attachment->wish->trusts_filters, &is_left);
    if ((!error && !is_left) || !has_agent(attachment))
        return;
    AUTO(free)
    char *sentence = memory_format(
        "The tracker is turned off, but its memory stays in the process until the next 'dowse "
        "attach': %s.",
        error ? error->message
              : "a thread is still inside it, or the process is suspended or has a new filter");
    serving_warn(&attachment->run, sentence);
}

/* Returns why there is no leak check, or NULL if there is a recording. */
static struct error *check_leaks(struct attachment *attachment, uint32_t *ending)
{
    struct watched *watched = attachment->watched;
    if (watched->recording)
        return NULL;
    struct error *error = NULL;
    if (has_agent(attachment)) {
        look_for_newcomer(attachment);
        error = watched_check_running(watched, time_us(attachment));
    }
    *ending = ENDING_RUNNING;
    if (watched->recording || has_agent(attachment))
        return error;
    error_destroy(error);
    if (identity_live_thread(watched->pid) && !watched_is_gone(watched)) {
        *ending = ENDING_EXEC;
        return error_new("the process went on to run another program");
    }
    *ending = ENDING_UNKNOWN;
    return error_new("the process ended without calling exit, as it does when a signal ends it");
}

static void note_gaps(const struct attachment *attachment, struct recording *recording)
{
    pid_t pid = attachment->run.first_pid;
    const char *program = path_base(attachment->watched->executable->path);
    if (!recording->leaks_checked)
        recording_add_unchecked_leaks(
            recording, recording_format(recording, "the leaks of process %d (%s)", pid, program),
            "%s", recording_text(recording, recording->why_unchecked));
    if (attachment->newcomer)
        recording_add_unchecked(recording,
                                recording_format(recording, "the heap of %s", attachment->newcomer),
                                "it has an allocator, and was loaded after dowse came");
    SCOPED(buffer_deinit)
    struct buffer children = files_text("/proc/%d/task/%d/children", pid, pid);
    if (children.count)
        recording_remark(recording,
                         "Its child processes, such as %d, are not in this profile. Each needs a "
                         "'dowse attach' of its own.",
                         atoi(children.items));
}

static struct error *finish(struct attachment *attachment)
{
    struct watched *watched = attachment->watched;
    uint32_t ending = ENDING_UNKNOWN;
    AUTO(error_destroy) struct error *unchecked = check_leaks(attachment, &ending);
    AUTO(recording_destroy) struct recording *recording = TAKE(watched->recording);
    struct error *error =
        recording ? NULL : watched_record_so_far(watched, unchecked->message, false, &recording);
    watched->is_ignored = true;
    let_go(attachment);
    if (error)
        return error;
    if (recording->process.ending == ENDING_UNKNOWN)
        recording->process.ending = ending;
    recording->process.start_unix_us = attachment->run.start_unix_us;
    recording->process.depth_limit = attachment->run.options->depth_limit;
    note_gaps(attachment, recording);
    serving_save(&attachment->run, recording, true);
    return NULL;
}

struct error *attach_run(const struct attach_wish *wish, const struct run_options *options)
{
    const struct debug_search search = {.directories = options->debug_folders.items,
                                        .directory_count = options->debug_folders.count};
    SCOPED(attachment_deinit)
    struct attachment attachment = {wish, .run = {.options = options, .cache.search = &search}};
    take_signals(&attachment.interrupts);
    struct error *error = start(&attachment);
    if (error)
        return error;
    serve(&attachment);
    return finish(&attachment);
}
