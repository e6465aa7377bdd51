#include "capture/run/run.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/import/massif.h"
#include "capture/run/coverage.h"
#include "capture/run/engine_command.h"
#include "capture/run/launch.h"
#include "capture/run/output_path.h"
#include "capture/run/own_filter.h"
#include "capture/run/serving.h"
#include "capture/run/untrackable.h"
#include "ledger/layout/command.h"
#include "recording/file.h"

#define TRACKER_FILE "libdowse-tracker.so"

static struct recording *record_unwatched(struct run *run)
{
    struct recording *recording = recording_create();
    struct process_info *process = &recording->process;
    *process = (struct process_info){
        .pid = run->first_pid,
        .parent_pid = run->is_in_place ? getppid() : getpid(),
        .executable = strings_intern(&recording->strings, run->options->command[0]),
        .start_unix_us = run->start_unix_us,
        .duration_us = run->first_end_us,
        .depth_limit = run->options->depth_limit,
    };
    for (char *const *argument = run->options->command; *argument; argument++)
        u32_vector_push(&process->arguments, strings_intern(&recording->strings, *argument));
    if (!run->is_in_place)
        run_note_ending(recording, run->wait_status);
    recording->why_unchecked = strings_intern(&recording->strings, "nothing was recorded");
    return recording;
}

/* The first process's recording also tells of those that have none. */
static void note_the_unrecorded(struct run *run)
{
    if (!run->first_has_reported)
        serving_note_first_program(run, run->first_recording);
    VECTOR_EACH (stray, &run->strays) {
        bool is_first = stray->pid == (uint32_t)run->first_pid;
        if (run->first_has_reported || !is_first || stray->exec_hash)
            coverage_note_stray(run->first_recording, run->options, stray, is_first);
    }
    if ((int32_t)run->folder->control->expected_count > 0)
        recording_add_unchecked(run->first_recording, "the child of a fork",
                                "it never reported. It may have been killed as it began");
}

/* Saves what there is of each process that is left, and keeps those that are still running. */
static void conclude_the_rest(struct run *run)
{
    size_t kept = 0;
    VECTOR_EACH (watched, &run->processes) {
        const struct stray *next = strays_find(&run->strays, (*watched)->pid);
        bool is_ending = (*watched)->recording || (next && stray_is_left_out(next));
        serving_conclude(run, *watched, false);
        serving_obey(run, NULL);
        if (is_ending)
            serving_forget(run, watched);
        else
            run->processes.items[kept++] = *watched;
    }
    run->processes.count = kept;
}

static void run_deinit(struct run *run)
{
    gdb_server_destroy(run->gdb);
    VECTOR_EACH (watched, &run->processes)
        watched_destroy(*watched);
    watched_vector_deinit(&run->processes);
    kits_deinit(&run->kits);
    keepers_deinit(&run->keepers);
    free(run->own_file);
    free(run->kit_name);
    stray_vector_deinit(&run->strays);
    module_cache_deinit(&run->cache);
    if (run->first_recording)
        recording_destroy(run->first_recording);
    if (run->folder)
        run_folder_destroy(run->folder);
}

static void close_to_null(int fd)
{
    AUTO(close) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, fd);
}

/* The caller of dowse expects it to end with the first process, as a daemon's starter does. A copy
 * of dowse serves the others, and replaces each one's recording when it ends. */
static void stay_behind(struct run *run)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t copy = fork();
    if (copy == 0) {
        setsid();
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            close_to_null(fd);
        run->is_silent = !run->options->reports_after_return;
        run_folder_take_over(run->folder);
        keepers_disown(&run->keepers);
        serving_settle_keepers(run);
        close(ends[1]);
        serving_loop(run, true);
        conclude_the_rest(run);
        kits_deinit(&run->kits);
        keepers_deinit(&run->keepers);
        run_folder_destroy(run->folder);
        _exit(0);
    }
    close(ends[1]);
    AUTO(close) int taken_over = ends[0];
    char byte;
    if (copy > 0 && read(taken_over, &byte, 1) == 0) {
        launch_finish();
        run->kits.made.count = 0;
        free(run->folder->path);
        free(TAKE(run->folder));
    }
}

static void save_first(struct run *run)
{
    conclude_the_rest(run);
    if (!run->first_recording)
        run->first_recording = record_unwatched(run);
    note_the_unrecorded(run);
    serving_save(run, run->first_recording, true);
}

/* Whoever sees the last process end finds no files of the run. */
static void finish_in_place(struct run *run)
{
    struct watched *first = TAKE(run->ending_first);
    if (first)
        serving_conclude_early(run, first);
    save_first(run);
    serving_obey(run, first);
    run->folder->control->unwatched_status = 0;
    close_to_null(STDERR_FILENO);
    if (VECTOR_ANY(watched, &run->processes, !(*watched)->is_reported)) {
        serving_loop(run, true);
        conclude_the_rest(run);
        return;
    }
    run_folder_remove(run->folder->path);
    serving_answer_letters(run);
}

static struct error *check_output(const struct run_options *options)
{
    if (options->saves_nothing)
        return NULL;
    struct output_name name = {options->output, options->command[0], getpid(), true, NULL};
    AUTO(free) char *path = NULL;
    struct error *error = output_path_expand(&name, &path);
    return error ?: output_check(path);
}

static void warn_of_own_filter(const struct run *run, const char *consequence)
{
    AUTO(free)
    char *sentence = memory_format("dowse was started under a seccomp filter, which %s. Start the "
                                   "program that installs it under dowse instead.",
                                   consequence);
    serving_warn(run, sentence);
}

static void announce_first(struct run *run)
{
    AUTO(recording_destroy) struct recording *description = record_unwatched(run);
    if (run->options->on_start)
        run->options->on_start(run->options->context, description, false);
}

/* In place, the start is told before the program can write anything. */
static struct error *launch_as(struct run *run, char *const *command, struct launch_options how)
{
    how.folder = run->folder;
    struct rlimit stack = {0};
    getrlimit(RLIMIT_STACK, &stack);
    how.stack_bytes = run->folder->control->stack_bytes = run->options->stack_bytes;
    run->folder->control->stack_bytes_alone = stack.rlim_cur;
    how.is_in_place = run->is_in_place;
    if (run->is_in_place) {
        run->folder->control->own_pid = run->first_pid = getpid();
        run->folder->control->unwatched_status = run->options->unwatched_status;
        run->first_pidfd = pidfd_open(run->first_pid, 0);
        announce_first(run);
    }
    struct error *error = launch_program(command, how, &run->first_pid);
    if (!error && !run->is_in_place)
        announce_first(run);
    return error;
}

static struct error *launch_engine(struct run *run)
{
    SCOPED(engine_command_deinit) struct engine_command command;
    return engine_command_init(&command, run->options->command, run->probe, run->folder->path)
               ?: launch_as(run, (char *const *)command.words.items,
                            (struct launch_options){.environment =
                                                        (char *const *)command.environment.items});
}

static struct error *launch(struct run *run)
{
    const struct run_options *options = run->options;
    enum trackability trackability = untrackable_judge(options->command[0], run->probe);
    bool runs_alone = trackability == TRACKABLE_NEVER_TRY;
    run->first_is_untrackable = trackability != TRACKABLE;
    /* Only the engine can change the status of a process. */
    run->is_in_place = options->acts_in_place && !options->waits_for_all &&
                       !run->first_is_untrackable && (run->probe || !options->unwatched_status);
    if (!runs_alone && run->probe)
        return launch_engine(run);
    return launch_as(run, options->command,
                     (struct launch_options){.preload = runs_alone ? NULL : run->own_file});
}

/* Turns commas into the ends of patterns. */
static void copy_patterns(char *out, size_t capacity, const char *list)
{
    for (char *start = out; list && *list && out < start + capacity - 2; list++)
        if (*list != ',' || (out > start && out[-1]))
            *out++ = *list == ',' ? '\0' : *list;
}

static void prepare_own_file(struct run *run, const char *path)
{
    struct ledger_control *control = run->folder->control;
    run->own_file = run->probe ? memory_string(path) : launch_preload_path(path, run->folder);
    /* Others can read the name of the run's folder, and must not guess this one. */
    uint64_t secret = 0;
    (void)!getrandom(&secret, sizeof secret, 0);
    run->kit_name = memory_format("." LEDGER_FOLDER_PREFIX "%016" PRIx64, secret);
    run->kits = (struct kits){run->own_file, run->kit_name, run->probe != NULL, {0}};
    text_copy(control->own_file, sizeof control->own_file, run->own_file);
    AUTO(free) char *engine = NULL;
    if (!run->probe)
        error_destroy(launch_find_own_file(ENGINE_FILE_NAME, &engine));
    text_copy(control->engine_file, sizeof control->engine_file, engine ?: "");
    text_copy(control->kit_name, sizeof control->kit_name, run->kit_name);
}

static struct error *start(struct run *run, struct run_outcome *outcome)
{
    const struct run_options *options = run->options;
    run->probe = options->probe;
    if (!run->probe && untrackable_needs_engine(options->command[0]))
        run->probe = ENGINE_RUN_PROBE;
    AUTO(free) char *own_file = NULL;
    struct error *error;
    if ((error = check_output(options)) ||
        (error = launch_find_own_file(run->probe ? ENGINE_FILE_NAME : TRACKER_FILE, &own_file)) ||
        (error = run_folder_create(&run->folder)))
        return error;
    prepare_own_file(run, own_file);
    run->folder->control->depth_limit = options->depth_limit;
    run->folder->control->sample_bytes = options->sample_bytes;
    run->folder->control->calls = options->calls;
    run->folder->control->calls.collection = collection_options_of(&options->collection);
    run->folder->control->keep_leftovers = options->keep_leftovers;
    run->folder->control->watches_peak = options->snapshots.at_peak;
    run->folder->control->skips_execs = options->skips_execs;
    copy_patterns(run->folder->control->skipped_paths, sizeof run->folder->control->skipped_paths,
                  options->skipped_paths);
    copy_patterns(run->folder->control->skipped_arguments,
                  sizeof run->folder->control->skipped_arguments, options->skipped_arguments);
    run->folder->control->check = options->check;
    text_copy(run->folder->control->valgrind_tool, sizeof run->folder->control->valgrind_tool,
              options->valgrind_tool ?: "");
    run->folder->control->usage =
        (struct usage_options){options->counts_copies, options->usage_subject};
    if (options->massif)
        run->folder->control->massif = options->massif->options;
    const char *deadly = own_filter_deadly_call();
    AUTO(free) char *threat = deadly ? memory_format("kills it if it needs %s", deadly) : NULL;
    run->has_deadly_filter = deadly;
    if (threat)
        warn_of_own_filter(run, threat);
    const struct gdb_setting gdb = {&options->gdb,     run->folder,         &options->suppressions,
                                    run->cache.search, options->on_warning, options->context};
    if ((error = gdb_server_create(gdb, &run->gdb)))
        return error;
    run->start_us = clock_us(CLOCK_MONOTONIC);
    run->start_unix_us = clock_us(CLOCK_REALTIME);
    error = launch(run);
    if (options->avoids_debuginfod)
        unsetenv("DEBUGINFOD_URLS");
    outcome->could_not_run = error && error->code;
    /* The other end of a pipe must see the program close it. */
    if (!error && !run->is_in_place &&
        !(options->output && (strncmp(options->output, "/dev/", 5) == 0 ||
                              strncmp(options->output, "/proc/", 6) == 0))) {
        close_to_null(STDIN_FILENO);
        close_to_null(STDOUT_FILENO);
    }
    return error;
}

struct error *run_program(const struct run_options *options, struct run_outcome *outcome)
{
    const struct debug_search search = {.directories = options->debug_folders.items,
                                        .directory_count = options->debug_folders.count};
    SCOPED(run_deinit) struct run run = {.options = options, .cache.search = &search};
    struct error *error = start(&run, outcome);
    if (error)
        return error;
    gdb_server_start(run.gdb);
    serving_loop(&run, options->waits_for_all);
    outcome->was_in_place = run.is_in_place;
    if (run.is_in_place) {
        finish_in_place(&run);
        return NULL;
    }
    gdb_server_destroy(TAKE(run.gdb));
    outcome->wait_status = run.wait_status;
    if (WIFSIGNALED(run.wait_status) && WTERMSIG(run.wait_status) == SIGSYS && own_filter_exists())
        warn_of_own_filter(&run, "may have killed the program for a call of dowse's");
    save_first(&run);
    serving_obey(&run, NULL);
    if (run.processes.count && !options->waits_for_all)
        stay_behind(&run);
    launch_finish();
    return NULL;
}
