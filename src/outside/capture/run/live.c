#include "capture/run/live.h"

#include <string.h>

#include "base/buffer.h"
#include "base/files.h"
#include "target/identity.h"

static bool is_run_file(const struct target_mapping *mapping, const char *name)
{
    return mapping->shared && !mapping->file_offset && !mapping->deleted &&
           strstr(mapping->path, "/" LEDGER_FOLDER_PREFIX) &&
           starts_with(path_base(mapping->path), name);
}

/* `attach` hands its files to a process that may have no path to them. */
static struct ledger *open_ledger(const struct target *target, const struct target_mapping *mapping)
{
    AUTO(free) char *path = memory_format("/proc/%d/root%s", target->pid, mapping->path);
    struct ledger *ledger = ledger_open(path);
    if (!ledger && (ledger = ledger_open(mapping->path)) && ledger->inode != mapping->inode)
        ledger_close(TAKE(ledger));
    return ledger;
}

struct ledger *live_find_ledger(const struct target *target)
{
    VECTOR_EACH (mapping, &target->mappings) {
        /* dowse maps the headers alone. */
        if (!is_run_file(mapping, LEDGER_PREFIX) ||
            !target_find_mapping(target, mapping->range.end) ||
            target_find_mapping(target, mapping->range.end)->inode != mapping->inode)
            continue;
        struct ledger *ledger = open_ledger(target, mapping);
        uint64_t phase_address = ledger ? ledger->header->layout.phase_address : 0;
        if (phase_address && (uint32_t)target_word(target, phase_address) != LEDGER_AGENT_RECORDS)
            ledger_close(ledger);
        else if (ledger)
            return ledger;
    }
    return NULL;
}

static bool serves_run(const struct target *target)
{
    VECTOR_EACH (mapping, &target->mappings) {
        uint64_t address = mapping->range.start + offsetof(struct ledger_control, dowse_pid);
        if (is_run_file(mapping, LEDGER_CONTROL_NAME) &&
            (pid_t)target_word(target, address) == identity_own_pid(target->pid))
            return true;
    }
    return false;
}

/* 0 unless the target is a dowse that runs a program, or is attached to one. */
static pid_t program_of(const struct target *target)
{
    if (!serves_run(target))
        return 0;
    VECTOR_EACH (mapping, &target->mappings) {
        uint64_t header = mapping->range.start;
        if (is_run_file(mapping, LEDGER_PREFIX) &&
            target_word(target, header + offsetof(struct ledger_header, layout.phase_address)))
            return (pid_t)target_word(target, header + offsetof(struct ledger_header, pid));
    }
    SCOPED(buffer_deinit)
    struct buffer children = files_text("/proc/%d/task/%d/children", target->pid, target->pid);
    return atoi(children.items);
}

static struct error *find_ledger(pid_t pid, struct ledger **out, pid_t *program)
{
    AUTO(target_destroy) struct target *target = NULL;
    struct error *error = target_open_process(pid, &target);
    if (!error && !(*out = live_find_ledger(target)))
        *program = program_of(target);
    return error;
}

pid_t live_program(pid_t pid)
{
    struct ledger *ledger = NULL;
    pid_t program = 0;
    error_destroy(find_ledger(pid, &ledger, &program));
    if (ledger)
        ledger_close(ledger);
    return program ?: pid;
}

struct error *live_open(pid_t pid, struct live **out)
{
    struct ledger *ledger = NULL;
    pid_t program = 0;
    struct error *error = find_ledger(pid, &ledger, &program);
    if (program)
        error = find_ledger(program, &ledger, &program);
    if (error)
        return error;
    if (!ledger)
        return error_new("process %d is not running under 'dowse run'; 'dowse snapshot %d' reads "
                         "the heap of any process, and 'dowse attach %d' starts to track it",
                         pid, pid, pid);
    *out = live_create(ledger);
    return NULL;
}

struct live *live_create(struct ledger *ledger)
{
    static const struct snapshot_plan no_snapshots = {0};
    struct live *live = NEW(struct live);
    live->watched = watched_create(ledger, &live->cache, &no_snapshots, ledger->header->clock_us);
    live->watched->hides_suppressed = true;
    return live;
}

void live_destroy(struct live *live)
{
    watched_destroy(live->watched);
    module_cache_deinit(&live->cache);
    free(live);
}

bool live_is_running(const struct live *live)
{
    struct ledger *ledger = NULL;
    pid_t program;
    error_destroy(find_ledger(live->watched->pid, &ledger, &program));
    bool is_same = ledger && ledger->inode == live->watched->ledger->inode;
    if (ledger)
        ledger_close(ledger);
    return is_same;
}

struct error *live_record(struct live *live, bool explains_resident, struct recording **out)
{
    bool is_running = live_is_running(live);
    struct error *error = watched_record_so_far(live->watched,
                                                is_running ? "the process is still running"
                                                           : "dowse was not there at the end",
                                                explains_resident && is_running, out);
    if (!error && is_running)
        (*out)->process.ending = ENDING_RUNNING;
    return error;
}
