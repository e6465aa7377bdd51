#include "capture/run/watched.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "capture/import/caveats.h"
#include "capture/import/costs.h"
#include "capture/import/detour_plan.h"
#include "capture/import/errors.h"
#include "capture/import/namer.h"
#include "capture/import/profile.h"
#include "capture/import/sections.h"
#include "capture/import/thread_names.h"
#include "capture/snapshot/leak_check.h"
#include "capture/snapshot/resident.h"
#include "ledger/layout/heap_total.h"
#include "ledger/reader/cost_reader.h"

enum {
    MOST_COPIES = 3,
    SETTLING_US = 10000,
    READ_AHEAD_US = 500000, /* by then the stacks have most of their modules */
    SPARE_DESCRIPTORS = 32  /* for a leak check, and for opening modules */
};

static int open_pidfd_if_spare(pid_t pid)
{
    struct rlimit limit;
    int fd = pidfd_open(pid, 0);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + SPARE_DESCRIPTORS < limit.rlim_cur)
        return fd;
    close_cleanup(&fd);
    return -1;
}

bool watched_is_gone(const struct watched *watched)
{
    AUTO(close) int brief = watched->pidfd < 0 ? pidfd_open(watched->pid, 0) : -1;
    struct pollfd state = {.fd = watched->pidfd < 0 ? brief : watched->pidfd, .events = POLLIN};
    if (state.fd < 0)
        return kill(watched->pid, 0) != 0 && errno == ESRCH;
    return poll(&state, 1, 0) > 0;
}

bool watched_has_left(const struct watched *watched, bool if_unknown)
{
    SCOPED(buffer_deinit) struct buffer maps = files_text("/proc/%d/maps", watched->pid);
    return maps.count ? !strstr(buffer_text(&maps), strrchr(watched->ledger->path, '/'))
                      : if_unknown;
}

static struct known_module *open_executable(struct watched *watched)
{
    struct ledger_module program = {0};
    memcpy(program.path, watched->ledger->header->executable, sizeof program.path - 1);
    return module_cache_open(watched->cache, &program, watched->pid);
}

struct watched *watched_create(struct ledger *ledger, struct module_cache *cache,
                               const struct snapshot_plan *plan, uint64_t now_us)
{
    struct watched *watched = NEW(struct watched);
    watched->ledger = ledger;
    watched->cache = cache;
    watched->pid = (pid_t)ledger->header->pid;
    watched->pidfd = open_pidfd_if_spare(watched->pid);
    watched->rank = placement_read_rank(watched->pid);
    watched->start_us = min_u64(ledger->header->start_us, now_us);
    watched->executable = open_executable(watched);
    watched->snapshotter = snapshotter_create(plan, ledger, cache);
    known_module_vector_push(&watched->modules, NULL);
    return watched;
}

void watched_destroy(struct watched *watched)
{
    snapshotter_destroy(watched->snapshotter);
    ledger_close(watched->ledger);
    close_cleanup(&watched->pidfd);
    if (watched->earlier)
        watched_destroy(watched->earlier);
    known_module_vector_deinit(&watched->modules);
    sample_vector_deinit(&watched->timeline.samples);
    cost_baseline_deinit(&watched->cuts.baseline);
    free(watched->rank);
    leak_vector_deinit(&watched->requests.leaks);
    crash_findings_destroy(watched->crash);
    read_plan_deinit(&watched->requests.plan);
    strings_deinit(&watched->shown_errors);
    site_share_vector_deinit(&watched->history.shares);
    free(watched->earlier_program);
    if (watched->recording)
        recording_destroy(watched->recording);
    free(watched);
}

void watched_forget(struct watched *watched)
{
    for (const struct watched *each = watched; each; each = each->earlier) {
        AUTO(free) char *costs = cost_file_path(each->ledger);
        if (costs)
            unlink(costs);
        unlink(each->ledger->path);
    }
    watched_destroy(watched);
}

bool watched_has_findings(const struct watched *watched)
{
    const struct ledger_header *header = watched->ledger->header;
    return !watched->is_ignored &&
           (header->arrays[LEDGER_ERRORS].count > 1 || header->unchecked.bytes ||
            (header->probe == PROBE_CHECK && caveats_rule_out_leak_check(header)));
}

void watched_note_child(struct watched *parent, struct watched *child)
{
    parent->ledger->header->has_known_child = true;
    if (!child->ledger->header->forked)
        return;
    child->requests.leaks.count = 0;
    leak_vector_push_all(&child->requests.leaks, &parent->requests.leaks);
    child->requests.suppressed = parent->requests.suppressed;
}

void watched_succeed(struct watched *watched, struct watched *earlier)
{
    watched->earlier_program = TAKE(earlier->earlier_program);
    if (!watched->earlier_program && !earlier->ledger->header->forked)
        watched->earlier_program = memory_string(earlier->executable->path);
    if (earlier->ledger->header->has_known_child)
        watched->ledger->header->has_known_child = true;
    if (watched_has_findings(earlier)) {
        watched->earlier = earlier;
        return;
    }
    watched->earlier = TAKE(earlier->earlier);
    watched_forget(earlier);
}

void watched_name_mapping(struct watched *watched, uint64_t address)
{
    AUTO(target_destroy) struct target *target = NULL;
    error_destroy(target_open_process(watched->pid, &target));
    const struct target_mapping *mapping = target ? target_find_mapping(target, address) : NULL;
    struct ledger_header *header = watched->ledger->header;
    text_copy(header->path_answer, sizeof header->path_answer, mapping ? mapping->path : "");
}

static struct sample read_memory(const struct watched *watched, uint64_t now_us)
{
    char text[128] = "";
    AUTO(close) int fd = files_open("/proc/%d/statm", watched->pid);
    const char *second = read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    return (struct sample){max_u64(now_us, watched->start_us) - watched->start_us,
                           heap_total_live_bytes(watched->ledger->header),
                           second ? strtoull(second, NULL, 10) * PAGE_BYTES : 0};
}

void watched_open_new_modules(struct watched *watched)
{
    uint32_t count =
        min_u64(watched->ledger->header->arrays[LEDGER_MODULES].count, LEDGER_MODULES_MAX);
    struct ledger_module module;
    while (watched->modules.count < count &&
           ledger_read_module(watched->ledger, watched->modules.count, &module))
        known_module_vector_push(&watched->modules,
                                 module_cache_open(watched->cache, &module, watched->pid));
}

void watched_open_last_modules(struct watched *watched, const struct ledger_copy *copy)
{
    for (size_t i = watched->modules.count; i < copy->counts[LEDGER_MODULES]; i++)
        known_module_vector_push(
            &watched->modules,
            copy->modules[i].ready
                ? module_cache_open(watched->cache, &copy->modules[i], watched->pid)
                : NULL);
}

/* What was learnt from the process's memory, with the ledger's numbers for the sites. */
struct findings {
    const char *why_unchecked; /* NULL if the leaks are known */
    struct leak_vector leaks;
    struct resident_findings resident;
};

static void findings_deinit(struct findings *findings)
{
    leak_vector_deinit(&findings->leaks);
    free(findings->resident.mapped_by_site);
}

static void import_earlier(struct recording *recording, struct watched *earlier)
{
    AUTO(ledger_copy_destroy) struct ledger_copy *copy = NULL;
    AUTO(error_destroy) struct error *error = ledger_copy_create(earlier->ledger, &copy);
    if (earlier->earlier)
        import_earlier(recording, earlier->earlier);
    if (error) {
        recording_add_unchecked(recording, earlier->executable->path, "%s", error->message);
        return;
    }
    watched_open_last_modules(earlier, copy);
    SCOPED(import_deinit) struct import import = import_init(recording, copy, &earlier->modules);
    if (copy->header.probe == PROBE_CHECK)
        errors_import(&import, (struct range){1, copy->counts[LEDGER_ERRORS]});
    caveats_add_gaps(recording, &copy->header, earlier->executable);
}

static struct recording *make_recording(struct watched *watched, const struct ledger_copy *copy,
                                        const struct findings *findings, struct sample last)
{
    struct recording *recording = snapshotter_hand_over(watched->snapshotter);
    profile_describe_process(recording, &copy->header);
    placement_describe(recording, watched->rank);
    recording->process.duration_us = last.time_us;
    SCOPED(import_deinit) struct import import = import_init(recording, copy, &watched->modules);
    import.cuts = &watched->cuts;
    AUTO(free) uint32_t *sites = profile_import(&import);
    sections_import(&import, watched->ledger, sites, watched->cache);
    if (watched->crash)
        crash_import(&import, watched->crash);
    snapshotter_renumber(watched->snapshotter, recording, sites, copy->counts[LEDGER_SITES]);
    recording->peak_time_us = min_u64(recording->peak_time_us, last.time_us);
    recording->leaks_checked = !findings->why_unchecked;
    recording->why_unchecked = strings_intern(&recording->strings, findings->why_unchecked);
    VECTOR_EACH (leak, &findings->leaks)
        leak_vector_push(&recording->leaks, (struct leak){sites[leak->site], leak->kind,
                                                          leak->amount, leak->indirect_bytes});
    resident_import(recording, &findings->resident, copy, sites);
    timeline_copy_to(&watched->timeline, last, recording);
    history_copy_to(&watched->history, sites, copy->counts[LEDGER_SITES], recording);
    caveats_add(recording, copy, watched->executable);
    caveats_add_hidden_allocators(recording, &copy->header, &watched->modules);
    if (watched->earlier)
        import_earlier(recording, watched->earlier);
    if (watched->earlier_program)
        recording_remark(recording,
                         "The process began as %s. This profile starts at its last exec.",
                         watched->earlier_program);
    return recording;
}

struct error *watched_record_so_far(struct watched *watched, const char *why_unchecked,
                                    bool explains_resident, struct recording **out)
{
    AUTO(ledger_copy_destroy) struct ledger_copy *copy = NULL;
    struct error *error = ledger_copy_create(watched->ledger, &copy);
    if (error)
        return error;
    for (uint32_t i = 1; watched->hides_suppressed && i < copy->counts[LEDGER_ERRORS]; i++)
        if (copy->errors[i].is_suppressed)
            copy->errors[i].count = 0;
    SCOPED(findings_deinit) struct findings findings = {.why_unchecked = why_unchecked};
    AUTO(target_destroy) struct target *running = NULL;
    if (explains_resident)
        error_destroy(target_open_process(watched->pid, &running));
    if (running)
        resident_find(running, copy, &findings.resident);
    watched_open_last_modules(watched, copy);
    *out = make_recording(watched, copy, &findings, read_memory(watched, copy->header.clock_us));
    return NULL;
}

/* The process goes on as soon as its heap has been read, while its frames get their names. */
static void check_standstill(struct watched *watched, struct standstill *standstill,
                             struct sample last, struct mail *mail)
{
    watched_open_last_modules(watched, standstill->copy);
    SCOPED(findings_deinit) struct findings findings = {0};
    bool is_approximate = false;
    SCOPED(unread_deinit) struct unread_memory_vector unread = {0};
    AUTO(error_destroy)
    struct error *unchecked = leak_check_run(standstill, &watched->modules, &findings.leaks,
                                             &is_approximate, &unread, &findings.resident);
    findings.why_unchecked = unchecked ? unchecked->message : NULL;
    AUTO(ledger_copy_destroy) struct ledger_copy *copy = TAKE(standstill->copy);
    standstill_end(standstill);
    if (mail)
        mail_answer(mail);
    watched->recording = make_recording(watched, copy, &findings, last);
    unread_add_to(watched->recording, &unread);
    if (is_approximate)
        recording_warn(watched->recording,
                       "The program ended while Haskell code was running, so the leak check is "
                       "approximate: a block that only that code knew of may be called lost.");
    if (standstill->is_unsettled && !unchecked)
        recording_warn(watched->recording,
                       "A thread was inside the allocator at the end. What its block points to may "
                       "be called lost.");
}

static struct error *check_and_record(struct watched *watched, struct sample last,
                                      struct mail *mail)
{
    if (watched->ledger->header->probe == PROBE_MASSIF)
        return error_new("Massif looks for no leaks");
    if (watched->ledger->header->has_other_pids)
        return error_new("the process is in another PID namespace");
    SCOPED(standstill_end) struct standstill standstill;
    struct error *error = standstill_begin(&standstill, watched->ledger, watched->pid,
                                           (pid_t)watched->ledger->header->ending.tid);
    if (error)
        return error;
    check_standstill(watched, &standstill, last, mail);
    return NULL;
}

/* Returns its memory as it is now. */
static struct sample catch_up(struct watched *watched, uint64_t now_us, bool is_ending)
{
    ledger_set_clock(watched->ledger, now_us);
    watched_open_new_modules(watched);
    struct sample reading = read_memory(watched, now_us);
    snapshotter_serve(watched->snapshotter, is_ending);
    return reading;
}

void watched_examine_crash(struct watched *watched, uint32_t depth_limit)
{
    if (!watched->recording && !watched->is_ignored && !watched->crash)
        watched->crash = crash_examine(watched->ledger, watched->cache, depth_limit);
}

void watched_end(struct watched *watched, uint64_t now_us, struct mail *mail)
{
    if (watched->recording || watched->is_ignored)
        return;
    struct sample last = catch_up(watched, now_us, true);
    if (watched->ledger->header->probe == PROBE_CALLS)
        return; /* its counts are read when all its threads are gone */
    AUTO(error_destroy) struct error *error = check_and_record(watched, last, mail);
    if (error)
        error_destroy(watched_record_so_far(watched, error->message, false, &watched->recording));
}

struct error *watched_check_running(struct watched *watched, uint64_t now_us)
{
    struct sample last = catch_up(watched, now_us, true);
    if (watched->ledger->header->sample_bytes)
        return error_new("only a sample of the blocks was recorded");
    SCOPED(snapshot_source_deinit) struct snapshot_source source;
    struct error *error = snapshot_source_copy(&source, watched->pid, &(struct source_options){0});
    /* A thread in the allocator may have waited for a lock that a stopped one held, as fork does.
     */
    for (unsigned tries = 1; !error && source.is_unsettled && tries < MOST_COPIES; tries++) {
        snapshot_source_deinit(&source);
        usleep(SETTLING_US);
        error = snapshot_source_copy(&source, watched->pid, &(struct source_options){0});
    }
    if (error || !source.counters)
        return error ?: error_new("the recording had stopped");
    struct standstill standstill = {source.ledger, TAKE(source.target), TAKE(source.counters),
                                    source.is_unsettled};
    check_standstill(watched, &standstill, last, NULL);
    return NULL;
}

struct recording *watched_record_error(struct watched *watched, uint32_t number)
{
    AUTO(ledger_copy_destroy) struct ledger_copy *copy = NULL;
    struct recording *recording = recording_create();
    error_destroy(ledger_copy_error(watched->ledger, number, &copy));
    if (!copy || number >= copy->counts[LEDGER_ERRORS])
        return recording;
    watched_open_last_modules(watched, copy);
    thread_names_refresh(watched->ledger, copy, &copy->errors[number]);
    profile_describe_process(recording, &copy->header);
    SCOPED(import_deinit) struct import import = import_init(recording, copy, &watched->modules);
    errors_import(&import, range_at(number, 1));
    return recording;
}

void watched_give_detours(struct watched *watched, const struct letter *letter)
{
    watched_open_new_modules(watched);
    detour_plan_give(letter->value < watched->modules.count ? watched->modules.items[letter->value]
                                                            : NULL,
                     strtoull(letter->text, NULL, 10), &watched->ledger->header->detours);
}

void watched_give_outline(struct watched *watched, const struct letter *letter)
{
    watched_open_new_modules(watched);
    struct module_outline *outline = known_module_outline(
        letter->value < watched->modules.count ? watched->modules.items[letter->value] : NULL);
    if (!outline || watched->is_ignored)
        return;
    char *rest;
    struct bytes whole = outline_get(outline, strtoul(letter->text, &rest, 10));
    uint64_t offset = strtoull(rest, NULL, 10);
    struct check_section *section = &watched->ledger->header->check;
    if (offset < whole.count)
        memcpy(section->outline_piece, whole.start + offset,
               min_u64(whole.count - offset, OUTLINE_PIECE_BYTES));
    section->outline_bytes = whole.count;
}

void watched_serve(struct watched *watched, uint64_t now_us)
{
    const struct ledger_header *header = watched->ledger->header;
    if (watched->recording || watched->is_ignored) {
        ledger_set_mark(watched->ledger, 0);
        return;
    }
    struct sample reading = catch_up(watched, now_us, false);
    if (header->probe == PROBE_CALLS && !header->forked)
        costs_read_ahead(watched->ledger, &watched->modules, &watched->read_ahead_to);
    if ((header->probe == PROBE_CHECK || header->probe == PROBE_USAGE) && !header->forked &&
        reading.time_us > 2 * watched->read_ahead_us && watched->read_ahead_us < READ_AHEAD_US) {
        watched->read_ahead_us = reading.time_us;
        namer_read_ahead(watched->ledger, &watched->modules);
    }
    timeline_add(&watched->timeline, reading);
    history_serve(&watched->history, watched->ledger, reading.time_us);
}
