#include "capture/run/serving.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/gdb/core_file.h"
#include "capture/import/errors.h"
#include "capture/import/massif.h"
#include "capture/import/profile.h"
#include "capture/run/coverage.h"
#include "capture/run/descriptors.h"
#include "capture/run/launch.h"
#include "capture/run/output_path.h"
#include "capture/run/questions.h"
#include "capture/run/untrackable.h"
#include "capture/snapshot/standstill.h"
#include "formats/suppress/suppressor.h"
#include "ledger/layout/command.h"
#include "recording/verdict.h"

enum {
    SHORTEST_TICK_US = 1000,
    LONGEST_TICK_US = 10000, /* dowse wakes up this often at the least, to move the clock */
    TICKS_PER_RUN = 100,
    /* A program, or the child of a fork, that has no ledger by then will never have one. */
    START_WAIT_US = 2000000,
    /* The child of a fork is given this long to run another program, or to end. */
    FORK_WAIT_US = 200000,
};

static uint64_t run_time_us(const struct run *run)
{
    return clock_us(CLOCK_MONOTONIC) - run->start_us;
}

void serving_warn(const struct run *run, const char *sentence)
{
    if (!run->is_silent)
        run->options->on_warning(run->options->context, sentence);
}

static void hide_suppressed(const struct run *run, struct recording *recording)
{
    suppressor_hide_leaks(&run->options->suppressions, recording);
    suppressor_hide_errors(&run->options->suppressions, recording);
}

void serving_save(const struct run *run, struct recording *recording, bool is_first)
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

void serving_conclude(struct run *run, struct watched *watched, bool is_gone)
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
        serving_save(run, recording, false);
        snapshotter_take_back(watched->snapshotter, recording);
        return;
    }
    if (recording->process.ending != ENDING_EXEC && !run->is_in_place)
        run_note_ending(recording, run->wait_status);
    run->first_recording = TAKE(recording);
}

void serving_forget(struct run *run, struct watched **place)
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
    serving_warn(run, sentences);
}

static void serve_descriptor(const struct run *run, struct watched *watched, const char *name)
{
    if (!run->options->on_descriptor || watched->is_ignored)
        return;
    struct descriptor_news news;
    AUTO(recording_destroy) struct recording *recording = descriptors_record(watched, name, &news);
    run->options->on_descriptor(run->options->context, recording, &news);
}

void serving_settle_keepers(struct run *run)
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
    serving_settle_keepers(run);
}

void serving_obey(struct run *run, struct watched *watched)
{
    struct run_orders *orders = run->options->orders;
    if (!orders)
        return;
    run->folder->control->has_failed = orders->has_failed;
    if (watched && orders->exit_status) {
        watched->forced_status = orders->exit_status;
        watched->is_reported = watched->is_ignored = watched->has_died = true;
        serving_settle_keepers(run);
    }
    orders->exit_status = 0;
    if (watched)
        watched->ledger->header->ending.forced_status = watched->forced_status;
}

/* Counts are otherwise read when all threads are gone, so here they are held still. */
void serving_conclude_early(struct run *run, struct watched *watched)
{
    const struct ledger_header *header = watched->ledger->header;
    SCOPED(standstill_end) struct standstill standstill = {0};
    if (!watched->recording && !header->has_other_pids)
        error_destroy(standstill_begin(&standstill, watched->ledger, watched->pid,
                                       (pid_t)header->ending.tid));
    serving_conclude(run, watched, true);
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
        serving_settle_keepers(run);
        watched_examine_crash(watched, run->options->depth_limit);
        watched_end(watched, run_time_us(run), waits ? NULL : mail);
    }
    if (waits && is_first(run, watched)) {
        if (!run->ending_first)
            run_folder_ring(run->folder);
        run->ending_first = watched;
        mail->place = NULL;
    } else if (waits) {
        serving_conclude_early(run, watched);
    }
}

static void serve_cut(const struct run *run, struct watched *watched, const struct letter *letter)
{
    AUTO(error_destroy)
    struct error *error = collection_cut(&run->options->collection, watched, letter,
                                         run->options->output, is_first(run, watched));
    if (error)
        serving_warn(run, error->message);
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
    case LETTER_DETOURS:
        watched_give_detours(watched, &mail->letter);
        break;
    case LETTER_PATH:
        watched_name_mapping(watched, strtoull(mail->letter.text, NULL, 10));
        break;
    default:
        break;
    }
    if (mail->letter.kind >= LETTER_ENDING)
        serving_obey(run, watched);
}

/* Every letter is answered, whatever has gone wrong, so that no process waits for ever. */
void serving_answer_letters(struct run *run)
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
    serving_answer_letters(run);
    serving_settle_keepers(run);
    bool has_new = run->processes.count > known;
    size_t kept = 0;
    for (size_t i = 0; i < run->processes.count; i++) {
        struct watched **watched = &run->processes.items[i];
        if (*watched && (*watched)->is_gone) {
            serving_conclude(run, *watched, true);
            serving_obey(run, NULL);
            serving_forget(run, watched);
        } else if (*watched) {
            watched_serve(*watched, run_time_us(run));
            run->processes.items[kept++] = *watched;
        }
    }
    run->processes.count = kept;
    return has_new;
}

void serving_note_first_program(struct run *run, struct recording *recording)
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
    serving_note_first_program(run, scratch);
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(scratch);
    AUTO(free) char *sentence = gaps_sentence(&gaps, gaps.entries.items);
    serving_warn(run, sentence);
}

/* A failure is told once, and the next round tries again. */
void serving_export_if_due(struct run *run)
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
            serving_warn(run, error->message);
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

void serving_loop(struct run *run, bool until_all_end)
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
        serving_export_if_due(run);
        uint64_t tick_us = max_u64(run_time_us(run) / TICKS_PER_RUN, SHORTEST_TICK_US);
        run_folder_wait(run->folder, heard, min_u64(tick_us, LONGEST_TICK_US));
    }
}
