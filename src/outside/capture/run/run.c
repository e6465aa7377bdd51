#include "capture/run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/gdb/core_file.h"
#include "capture/import/costs.h"
#include "capture/import/errors.h"
#include "capture/import/massif.h"
#include "capture/import/profile.h"
#include "capture/run/coverage.h"
#include "capture/run/descriptors.h"
#include "capture/run/engine_command.h"
#include "capture/run/keepers.h"
#include "capture/run/kits.h"
#include "capture/run/launch.h"
#include "capture/run/output_path.h"
#include "capture/run/own_filter.h"
#include "capture/run/questions.h"
#include "capture/run/strays.h"
#include "capture/run/untrackable.h"
#include "capture/run/watched.h"
#include "capture/snapshot/standstill.h"
#include "formats/suppress/suppressor.h"
#include "ledger/layout/command.h"
#include "recording/file.h"
#include "recording/verdict.h"

#define TRACKER_FILE "libdowse-tracker.so"

enum {
    SHORTEST_TICK_US = 1000,
    LONGEST_TICK_US = 10000, /* dowse wakes up this often at the least, to move the clock */
    TICKS_PER_RUN = 100,
    /* A program, or the child of a fork, that has no ledger by then will never have one. */
    START_WAIT_US = 2000000,
    /* The child of a fork is given this long to run another program, or to end. */
    FORK_WAIT_US = 200000,
};

struct run {
    const struct run_options *options;
    struct run_folder *folder;
    struct module_cache cache;
    uint64_t start_us, start_unix_us;
    struct watched_vector processes;
    struct gdb_server *gdb; /* or NULL */
    struct kits kits;
    struct keeper_vector keepers;
    char *own_file, *kit_name;
    struct stray_vector strays;
    uint64_t exported_us;
    uint32_t export_count;
    bool export_has_failed;
    bool has_deadly_filter; /* which may kill a keeper too */

    pid_t first_pid;
    bool is_in_place; /* the first process is no child, so `first_pidfd` tells of its end */
    int first_pidfd;
    struct watched *ending_first; /* in place: it waits at its ending for its result to be taken */
    bool first_is_untrackable;
    bool first_has_reported; /* the very program that dowse started */
    bool first_has_ended, has_warned;
    uint64_t first_end_us;
    int wait_status;
    struct recording *first_recording; /* held back until the others are done */
    bool is_silent;                    /* it is the copy that stays behind */
};

static uint64_t run_time_us(const struct run *run)
{
    return clock_us(CLOCK_MONOTONIC) - run->start_us;
}

static void warn(const struct run *run, const char *sentence)
{
    if (!run->is_silent)
        run->options->on_warning(run->options->context, sentence);
}

static void hide_suppressed(const struct run *run, struct recording *recording)
{
    suppressor_hide_leaks(&run->options->suppressions, recording);
    suppressor_hide_errors(&run->options->suppressions, recording);
}

static void save(const struct run *run, struct recording *recording, bool is_first)
{
    hide_suppressed(run, recording);
    AUTO(free) char *path = NULL;
    AUTO(error_destroy)
    struct error *error = run->options->saves_nothing
                              ? NULL
                              : output_path_save(run->options->output, is_first, recording, &path);
    struct run_result result = {recording, is_first, path, error ? error->message : NULL};
    if (!run->is_silent)
        run->options->on_result(run->options->context, &result);
}

void run_note_ending(struct recording *recording, int wait_status)
{
    recording->process.ending = WIFSIGNALED(wait_status) ? ENDING_SIGNAL : ENDING_EXIT;
    recording->process.ending_code =
        WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static bool is_first(const struct run *run, const struct watched *watched)
{
    return watched->pid == run->first_pid && !run->first_recording &&
           !watched->ledger->header->has_other_pids;
}

static const char *why_unseen(const struct run *run, const struct watched *watched)
{
    const struct ledger_header *header = watched->ledger->header;
    if (header->has_other_pids)
        return "the process is in another PID namespace";
    if (memmem(header->warnings.items, sizeof header->warnings.items, ENGINE_FAILURE,
               strlen(ENGINE_FAILURE)))
        return "the engine failed";
    if (header->has_ended)
        return "the process was killed while it waited for dowse";
    if (!is_first(run, watched) || run->is_in_place)
        return "the process ended without notice, as it does when SIGKILL ends it";
    if (WIFSIGNALED(run->wait_status) && WTERMSIG(run->wait_status) == SIGKILL)
        return "SIGKILL ends a process at once";
    if (WIFSIGNALED(run->wait_status) && WTERMSIG(run->wait_status) == SIGSYS)
        return "a seccomp filter ended the process at once. If the program installed that filter "
               "without the C library, it applies to the tracker's calls too";
    return WIFSIGNALED(run->wait_status) ? "a signal that dowse could not catch ended the process"
                                         : "the process ended without going through the C library";
}

/* Of a process that never asked to end. */
static struct error *record_unchecked(struct run *run, struct watched *watched, bool is_gone,
                                      struct recording **out)
{
    struct stray *program = strays_find(&run->strays, watched->pid);
    const char *why = program   ? "the process went on to run another program"
                      : is_gone ? why_unseen(run, watched)
                                : "the process was still running";
    struct error *error = watched_record_so_far(watched, why, !is_gone && !program, out);
    if (error)
        return error;
    if (program || !is_gone)
        (*out)->process.ending = program ? ENDING_EXEC : ENDING_RUNNING;
    if ((*out)->costs.are_counted)
        collection_conclude(&run->options->collection, watched, *out);
    if (program) {
        coverage_note_stray(*out, run->options, program, is_first(run, watched));
        strays_remove(&run->strays, program);
    }
    return NULL;
}

/* A child that goes on to run a program which the user has left out gets no recording, whether or
 * not dowse could have followed it there. */
static bool has_become_unwanted(const struct run *run, const struct watched *watched)
{
    const struct stray *next = strays_find(&run->strays, watched->pid);
    return next && !is_first(run, watched) && !coverage_is_wanted(run->options, next->program) &&
           !watched->earlier && !watched_has_findings(watched);
}

static void conclude(struct run *run, struct watched *watched, bool is_gone)
{
    if (watched->is_ignored || has_become_unwanted(run, watched))
        return;
    AUTO(recording_destroy) struct recording *recording = TAKE(watched->recording);
    AUTO(error_destroy)
    struct error *error = recording ? NULL : record_unchecked(run, watched, is_gone, &recording);
    if (error) {
        strays_add_unread(&run->strays, watched->pid, watched->executable->path, error->code);
        return;
    }
    recording->process.start_unix_us = run->start_unix_us + watched->start_us;
    recording->process.depth_limit = run->options->depth_limit;
    coverage_note_ending(recording, watched->ledger->header);
    if (!is_first(run, watched)) {
        save(run, recording, false);
        snapshotter_take_back(watched->snapshotter, recording);
        return;
    }
    if (recording->process.ending != ENDING_EXEC && !run->is_in_place)
        run_note_ending(recording, run->wait_status);
    run->first_recording = TAKE(recording);
}

static void forget(struct run *run, struct watched **place)
{
    kits_release(&run->kits, (*place)->pid);
    if (run->ending_first == *place)
        run->ending_first = NULL;
    watched_forget(TAKE(*place));
}

static void tell_of_start(const struct run *run, const struct ledger_header *header)
{
    AUTO(recording_destroy) struct recording *recording = recording_create();
    AUTO(free) struct ledger_header *copy = memcpy(NEW(struct ledger_header), header, sizeof *copy);
    copy->executable[sizeof copy->executable - 1] = copy->arguments[sizeof copy->arguments - 1] = 0;
    copy->arguments_bytes = min_u64(copy->arguments_bytes, sizeof copy->arguments - 1);
    profile_describe_process(recording, copy);
    run->options->on_start(run->options->context, recording, copy->forked);
}

static void watch(struct run *run, const struct letter *letter)
{
    AUTO(free)
    char *path = memory_format("%s/" LEDGER_PREFIX "%u", run->folder->path, letter->ledger);
    errno = EINVAL;
    struct ledger *ledger = ledger_open(path);
    if (!ledger) {
        strays_add_unread(&run->strays, letter->pid, letter->text, errno);
        return;
    }
    struct watched *fresh =
        watched_create(ledger, &run->cache, &run->options->snapshots, run_time_us(run));
    fresh->number = letter->ledger;
    ledger->header->merged_frames = run->options->merged_frames;
    ledger->header->ignored_conventions = run->options->ignored_conventions;
    bool is_announced = is_first(run, fresh) && !run->first_has_reported;
    if (run->options->on_start && !is_announced)
        tell_of_start(run, ledger->header);
    VECTOR_EACH (other, &run->processes) {
        if (*other && (uint32_t)(*other)->pid == ledger->header->parent_pid)
            watched_note_child(*other, fresh);
        if (*other && (*other)->pid == fresh->pid && !(*other)->recording &&
            !(*other)->is_reported && !ledger->header->forked)
            watched_succeed(fresh, TAKE(*other));
    }
    /* A static program may go on to run a dynamic one, which then has the tracker. */
    if (is_first(run, fresh) && !(run->first_is_untrackable && letter->value))
        run->first_has_reported = true;
    fresh->is_ignored =
        !is_first(run, fresh) && !coverage_is_wanted(run->options, fresh->executable->path);
    watched_vector_push(&run->processes, fresh);
}

/* dowse may hold the log open, which such a process must not keep from its reader. */
static bool has_left(const struct run *run, const struct watched *watched)
{
    const struct stray *next = run->is_in_place ? strays_find(&run->strays, watched->pid) : NULL;
    return next && stray_is_left_out(next) &&
           watched_has_left(watched, run_time_us(run) - next->time_us > START_WAIT_US);
}

/* A debugger may keep the first process from dowse for a while. Of one in another PID namespace,
 * dowse knows only what it has said. */
static bool is_gone(const struct run *run, const struct watched *watched)
{
    if (watched->ledger->header->has_other_pids)
        return watched->recording || watched->is_reported || run->first_has_ended;
    return is_first(run, watched) ? run->first_has_ended
                                  : watched_is_gone(watched) || has_left(run, watched);
}

static bool first_is_gone(struct run *run)
{
    if (!run->is_in_place)
        return launch_reap(&run->wait_status);
    if (run->processes.count == 1 && is_first(run, run->processes.items[0]) &&
        has_left(run, run->processes.items[0]))
        return true;
    if (run->first_pidfd < 0)
        return kill(run->first_pid, 0) != 0 && errno == ESRCH;
    return poll(&(struct pollfd){.fd = run->first_pidfd, .events = POLLIN}, 1, 0) > 0;
}

static void find_endings(struct run *run)
{
    if (!run->first_has_ended && first_is_gone(run)) {
        run->first_has_ended = true;
        run->first_end_us = run_time_us(run);
    }
    VECTOR_EACH (watched, &run->processes)
        (*watched)->is_gone = is_gone(run, *watched);
}

static void serve_error(const struct run *run, struct watched *watched, uint32_t number)
{
    AUTO(recording_destroy) struct recording *recording = watched_record_error(watched, number);
    recording->process.start_unix_us = run->start_unix_us + watched->start_us;
    suppressor_hide_errors(&run->options->suppressions, recording);
    bool is_reported = recording->errors.count && !watched->is_ignored;
    bool is_shown =
        is_reported && errors_is_new(&watched->shown_errors, recording, recording->errors.items);
    if (is_shown && run->options->on_error && !run->is_silent)
        run->options->on_error(run->options->context, recording);
    watched->ledger->header->check.is_suppressed = !is_reported;
    watched->ledger->header->check.shown_number = is_shown ? watched->shown_errors.texts.count : 0;
}

static void serve_core(const struct run *run, const struct watched *watched, const char *address)
{
    AUTO(free) char *sentences = core_file_write(watched, strtoull(address, NULL, 10));
    warn(run, sentences);
}

static void serve_descriptor(const struct run *run, struct watched *watched, const char *name)
{
    if (!run->options->on_descriptor || watched->is_ignored)
        return;
    struct descriptor_news news;
    AUTO(recording_destroy) struct recording *recording = descriptors_record(watched, name, &news);
    run->options->on_descriptor(run->options->context, recording, &news);
}

static void settle_keepers(struct run *run)
{
    keepers_settle(&run->keepers, &run->processes, &run->strays,
                   run->folder->control->expected_count);
}

/* The sender may just have seen a process die. */
static void serve_keep(struct run *run, struct watched *watched, uint32_t fd)
{
    watched_open_new_modules(watched);
    if (fd != NO_INDEX && !run->has_deadly_filter)
        keepers_add(&run->keepers, watched, fd);
    VECTOR_EACH (other, &run->processes)
        if (*other && !(*other)->ledger->header->has_other_pids && watched_is_gone(*other))
            (*other)->has_died = true;
    settle_keepers(run);
}

/* Passes on what the callbacks have ordered while @watched waits. That may be NULL. */
static void obey(struct run *run, struct watched *watched)
{
    struct run_orders *orders = run->options->orders;
    if (!orders)
        return;
    run->folder->control->has_failed = orders->has_failed;
    if (watched && orders->exit_status) {
        watched->forced_status = orders->exit_status;
        watched->is_reported = watched->is_ignored = watched->has_died = true;
        settle_keepers(run);
    }
    orders->exit_status = 0;
    if (watched)
        watched->ledger->header->ending.forced_status = watched->forced_status;
}

/* Counts are otherwise read when all threads are gone, so here they are held still. */
static void conclude_early(struct run *run, struct watched *watched)
{
    const struct ledger_header *header = watched->ledger->header;
    SCOPED(standstill_end) struct standstill standstill = {0};
    if (!watched->recording && !header->has_other_pids)
        error_destroy(standstill_begin(&standstill, watched->ledger, watched->pid,
                                       (pid_t)header->ending.tid));
    conclude(run, watched, true);
    watched->is_reported = watched->is_ignored = true;
}

/* In place, the first process's letter stays unanswered, and so comes again in each round, until
 * all that bears on its status is known. */
static void serve_ending(struct run *run, struct watched *watched, struct mail *mail)
{
    bool waits = is_first(run, watched) ? run->is_in_place : run->options->acts_in_place;
    if (watched->is_reported)
        return;
    if (watched != run->ending_first) {
        kits_release(&run->kits, watched->pid);
        settle_keepers(run);
        watched_examine_crash(watched, run->options->depth_limit);
        watched_end(watched, run_time_us(run), waits ? NULL : mail);
    }
    if (waits && is_first(run, watched)) {
        if (!run->ending_first)
            run_folder_ring(run->folder);
        run->ending_first = watched;
        mail->place = NULL;
    } else if (waits) {
        conclude_early(run, watched);
    }
}

static void serve_cut(const struct run *run, struct watched *watched, const struct letter *letter)
{
    AUTO(error_destroy)
    struct error *error = collection_cut(&run->options->collection, watched, letter,
                                         run->options->output, is_first(run, watched));
    if (error)
        warn(run, error->message);
}

static void serve_question(struct run *run, struct watched *watched, struct mail *mail)
{
    switch (mail->letter.kind) {
    case LETTER_ENDING:
        serve_ending(run, watched, mail);
        break;
    case LETTER_PEAK:
        watched_serve(watched, run_time_us(run));
        break;
    case LETTER_ERROR:
        serve_error(run, watched, mail->letter.value);
        break;
    case LETTER_REQUEST:
        questions_serve(run->options, watched, mail->letter.value, run->is_silent);
        run->folder->control->skips_execs = run->options->skips_execs;
        watched->ledger->header->ignored_conventions = run->options->ignored_conventions;
        break;
    case LETTER_DESCRIPTOR:
        serve_descriptor(run, watched, mail->letter.text);
        break;
    case LETTER_CORE:
        serve_core(run, watched, mail->letter.text);
        break;
    case LETTER_MODULE:
        collection_answer(&run->options->collection, watched, mail->letter.value);
        break;
    case LETTER_COSTS:
        serve_cut(run, watched, &mail->letter);
        break;
    case LETTER_FRAME:
        watched_open_new_modules(watched);
        if (run->options->massif)
            massif_answer(watched->ledger, &watched->modules, strtoull(mail->letter.text, NULL, 10),
                          run->options->massif);
        break;
    case LETTER_KEEP:
        serve_keep(run, watched, mail->letter.value);
        break;
    case LETTER_OUTLINE:
        watched_give_outline(watched, &mail->letter);
        break;
    case LETTER_PATH:
        watched_name_mapping(watched, strtoull(mail->letter.text, NULL, 10));
        break;
    default:
        break;
    }
    if (mail->letter.kind >= LETTER_ENDING)
        obey(run, watched);
}

/* Every letter is answered, whatever has gone wrong, so that no process waits for ever. */
static void serve_letters(struct run *run)
{
    struct mail letters[MAILBOX_PLACES];
    size_t count = mail_collect(&run->folder->control->mailbox, letters);
    for (struct mail *mail = letters; mail < letters + count; mail++) {
        if (mail->letter.kind < LETTER_ENDING)
            strays_hear(&run->strays, &mail->letter, run_time_us(run));
        if (mail->letter.kind == LETTER_STARTED)
            watch(run, &mail->letter);
        else if (mail->letter.kind == LETTER_FILE)
            run_folder_lend(run->folder, &mail->letter);
        else if (mail->letter.kind == LETTER_KIT)
            kits_provide(&run->kits, (pid_t)mail->letter.pid);
        VECTOR_EACH (watched, &run->processes)
            if (*watched && (*watched)->number == mail->letter.ledger)
                serve_question(run, *watched, mail);
        mail_answer(mail);
    }
}

/* Endings come before letters, or a process that ran another program and then ended might be
 * concluded with its old ledger. Returns whether any ledger is new. */
static bool serve_once(struct run *run)
{
    run->folder->control->clock_us = run_time_us(run);
    find_endings(run);
    size_t known = run->processes.count;
    serve_letters(run);
    settle_keepers(run);
    bool has_new = run->processes.count > known;
    size_t kept = 0;
    for (size_t i = 0; i < run->processes.count; i++) {
        struct watched **watched = &run->processes.items[i];
        if (*watched && (*watched)->is_gone) {
            conclude(run, *watched, true);
            obey(run, NULL);
            forget(run, watched);
        } else if (*watched) {
            watched_serve(*watched, run_time_us(run));
            run->processes.items[kept++] = *watched;
        }
    }
    run->processes.count = kept;
    return has_new;
}

/* For a first program that has no ledger. */
static void note_first_program(struct run *run, struct recording *recording)
{
    struct stray first = {.pid = run->first_pid, .exec_hash = 1};
    text_copy(first.program, sizeof first.program, run->options->command[0]);
    VECTOR_EACH (stray, &run->strays) {
        if (stray->pid == first.pid && !stray->exec_hash) {
            first.obstacle = stray->obstacle;
            break;
        }
    }
    untrackable_note(recording, &first, run->options->probe);
}

/* So that nobody waits an hour for an empty profile. */
static void warn_if_unwatched(struct run *run)
{
    if (run->has_warned || run->first_has_ended || run_time_us(run) < START_WAIT_US)
        return;
    run->has_warned = true;
    if (run->first_has_reported)
        return;
    AUTO(recording_destroy) struct recording *scratch = recording_create();
    note_first_program(run, scratch);
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(scratch);
    AUTO(free) char *sentence = gaps_sentence(&gaps, gaps.entries.items);
    warn(run, sentence);
}

/* A failure is told once, and the next round tries again. */
static void export_if_due(struct run *run)
{
    uint64_t interval_us = run->options->export_interval_us;
    if (!interval_us || run_time_us(run) < run->exported_us + interval_us)
        return;
    run->exported_us = run_time_us(run) / interval_us * interval_us;
    run->export_count++;
    VECTOR_EACH (watched, &run->processes) {
        if ((*watched)->recording || (*watched)->is_ignored)
            continue;
        AUTO(error_destroy)
        struct error *error = exporter_write(*watched, run->options->output,
                                             is_first(run, *watched), run->export_count);
        if (error && !run->export_has_failed)
            warn(run, error->message);
        run->export_has_failed |= error != NULL;
    }
}

/* Once the first process has ended, such a one would be listed as still running. */
static bool has_young_fork(const struct run *run)
{
    return VECTOR_ANY(watched, &run->processes,
                      (*watched)->ledger->header->forked && !(*watched)->is_reported &&
                          run_time_us(run) < (*watched)->start_us + FORK_WAIT_US);
}

static void serve(struct run *run, bool until_all_end)
{
    for (;;) {
        const struct ledger_control *control = run->folder->control;
        uint32_t heard = control->mailbox.doorbell;
        bool expects_more =
            control->expected_count && run_time_us(run) - control->expected_us < START_WAIT_US;
        bool was_ending = run->ending_first;
        if (serve_once(run))
            continue;
        if ((run->first_has_ended || (was_ending && !has_young_fork(run))) && !expects_more &&
            !strays_may_report(&run->strays, run_time_us(run)) &&
            heard == control->mailbox.doorbell &&
            (!until_all_end || !run->processes.count || launch_is_interrupted()) &&
            (gdb_server_retire(run->gdb) || run->is_in_place))
            return;
        warn_if_unwatched(run);
        export_if_due(run);
        uint64_t tick_us = max_u64(run_time_us(run) / TICKS_PER_RUN, SHORTEST_TICK_US);
        run_folder_wait(run->folder, heard, min_u64(tick_us, LONGEST_TICK_US));
    }
}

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
        note_first_program(run, run->first_recording);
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
        conclude(run, *watched, false);
        obey(run, NULL);
        if (is_ending)
            forget(run, watched);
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
        settle_keepers(run);
        close(ends[1]);
        serve(run, true);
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
    save(run, run->first_recording, true);
}

/* Whoever sees the last process end finds no files of the run. */
static void finish_in_place(struct run *run)
{
    struct watched *first = TAKE(run->ending_first);
    if (first)
        conclude_early(run, first);
    save_first(run);
    obey(run, first);
    run->folder->control->unwatched_status = 0;
    close_to_null(STDERR_FILENO);
    if (VECTOR_ANY(watched, &run->processes, !(*watched)->is_reported)) {
        serve(run, true);
        conclude_the_rest(run);
        return;
    }
    run_folder_remove(run->folder->path);
    serve_letters(run);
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
    warn(run, sentence);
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
    return engine_command_init(&command, run->options->command, run->options->probe,
                               run->folder->path)
               ?: launch_as(run, (char *const *)command.words.items,
                            (struct launch_options){.environment =
                                                        (char *const *)command.environment.items});
}

static struct error *launch(struct run *run)
{
    const struct run_options *options = run->options;
    enum trackability trackability = untrackable_judge(options->command[0], options->probe);
    bool runs_alone = trackability == TRACKABLE_NEVER_TRY;
    run->first_is_untrackable = trackability != TRACKABLE;
    /* Only the engine can change the status of a process. */
    run->is_in_place = options->acts_in_place && !options->waits_for_all &&
                       !run->first_is_untrackable && (options->probe || !options->unwatched_status);
    if (!runs_alone && options->probe)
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
    run->own_file =
        run->options->probe ? memory_string(path) : launch_preload_path(path, run->folder);
    /* Others can read the name of the run's folder, and must not guess this one. */
    uint64_t secret = 0;
    (void)!getrandom(&secret, sizeof secret, 0);
    run->kit_name = memory_format("." LEDGER_FOLDER_PREFIX "%016" PRIx64, secret);
    run->kits = (struct kits){run->own_file, run->kit_name, run->options->probe != NULL, {0}};
    text_copy(control->own_file, sizeof control->own_file, run->own_file);
    text_copy(control->kit_name, sizeof control->kit_name, run->kit_name);
}

static struct error *start(struct run *run, struct run_outcome *outcome)
{
    const struct run_options *options = run->options;
    AUTO(free) char *own_file = NULL;
    struct error *error;
    if ((error = check_output(options)) ||
        (error =
             launch_find_own_file(options->probe ? ENGINE_FILE_NAME : TRACKER_FILE, &own_file)) ||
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
    serve(&run, options->waits_for_all);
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
    obey(&run, NULL);
    if (run.processes.count && !options->waits_for_all)
        stay_behind(&run);
    launch_finish();
    return NULL;
}
