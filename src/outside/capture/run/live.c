#include "capture/run/live.h"

#include <string.h>

#include "base/buffer.h"
#include "base/files.h"

static bool is_run_file(const struct target_mapping *mapping, const char *name)
{
    return mapping->shared && !mapping->file_offset && !mapping->deleted &&
           strstr(mapping->path, "/" LEDGER_FOLDER_PREFIX) &&
           starts_with(path_base(mapping->path), name);
}

struct ledger *live_find_ledger(const struct target *target)
{
    VECTOR_EACH (mapping, &target->mappings) {
        /* dowse maps the headers alone. */
        if (!is_run_file(mapping, LEDGER_PREFIX) ||
            !target_find_mapping(target, mapping->range.end) ||
            target_find_mapping(target, mapping->range.end)->inode != mapping->inode)
            continue;
        AUTO(free) char *path = memory_format("/proc/%d/root%s", target->pid, mapping->path);
        struct ledger *ledger = ledger_open(path);
        if (ledger)
            return ledger;
    }
    return NULL;
}

/* 0 unless the target is a `dowse run`. */
static pid_t program_of(const struct target *target)
{
    VECTOR_EACH (mapping, &target->mappings) {
        if (!is_run_file(mapping, LEDGER_CONTROL_NAME))
            continue;
        SCOPED(buffer_deinit)
        struct buffer children = files_text("/proc/%d/task/%d/children", target->pid, target->pid);
        return atoi(children.items);
    }
    return 0;
}

static struct error *find_ledger(pid_t pid, struct ledger **out, pid_t *program)
{
    AUTO(target_destroy) struct target *target = NULL;
    struct error *error = target_open_process(pid, &target);
    if (!error && !(*out = live_find_ledger(target)))
        *program = program_of(target);
    return error;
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
                         "the heap of any process",
                         pid, pid);
    *out = live_create(ledger);
    return NULL;
}

struct live *live_create(struct ledger *ledger)
{
    static const struct snapshot_plan no_snapshots = {0};
    struct live *live = NEW(struct live);
    live->watched = watched_create(ledger, &live->cache, &no_snapshots, ledger->header->clock_us);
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
