#include "capture/run/recovery.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "capture/run/live.h"
#include "capture/run/output_path.h"
#include "capture/run/run_folder.h"

static bool is_abandoned(const char *folder)
{
    AUTO(free) char *path = memory_format("%s/" LEDGER_CONTROL_NAME, folder);
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct ledger_control control;
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
           read(fd, &control, sizeof control) == sizeof control && control.magic == LEDGER_MAGIC &&
           !ledger_is_served(&control);
}

/* Returns whether the ledger is of no more use. */
static bool recover_ledger(const struct recovery_options *options, struct ledger *ledger,
                           bool is_first)
{
    AUTO(live_destroy) struct live *live = live_create(ledger);
    AUTO(recording_destroy) struct recording *recording = NULL;
    AUTO(error_destroy) struct error *unread = live_record(live, true, &recording);
    if (unread)
        return false;
    recording_warn(
        recording,
        "This profile was recovered after dowse was killed. Its counts are whole, but its "
        "clock stopped then, and it has no timeline.");
    AUTO(free) char *path = NULL;
    AUTO(error_destroy)
    struct error *error = output_path_save(options->output, is_first, recording, &path);
    options->on_result(options->context, &(struct run_result){recording, is_first, path,
                                                              error ? error->message : NULL});
    return path && recording->process.ending != ENDING_RUNNING;
}

/* Newest first, since a process's last program replaces its earlier ones. */
static void recover_folder(const struct recovery_options *options, const char *folder,
                           size_t *count)
{
    AUTO(free) struct dirent **entries = NULL;
    SCOPED(map_deinit) struct map pids = {0};
    uint32_t dowse_pid = strtoul(basename(folder) + strlen(LEDGER_FOLDER_PREFIX), NULL, 10);
    bool is_done = true, may_be_first = !*count;
    for (int i = run_folder_list_ledgers(folder, &entries); i-- > 0;) {
        AUTO(free) struct dirent *entry = entries[i];
        AUTO(free) char *path = memory_format("%s/%s", folder, entry->d_name);
        struct ledger *ledger = ledger_open(path);
        if (ledger && map_intern(&pids, ledger->header->pid, 0, i) != (uint32_t)i)
            ledger_close(TAKE(ledger));
        *count += ledger != NULL;
        if (!ledger || recover_ledger(options, ledger,
                                      may_be_first && ledger->header->parent_pid == dowse_pid))
            unlink(path);
        else
            is_done = false;
    }
    if (is_done)
        run_folder_remove(folder);
}

struct error *recovery_run(const struct recovery_options *options)
{
    AUTO(free) char *number = memory_format("%d.", options->dowse_pid);
    SCOPED(globfree) glob_t folders = {0};
    SCOPED(buffer_deinit) struct buffer patterns = {0};
    for (const char *const *parent = run_folder_parents(); *parent; parent++) {
        AUTO(free)
        char *pattern = memory_format("%s/" LEDGER_FOLDER_PREFIX "%s*", *parent,
                                      options->dowse_pid ? number : "");
        glob(pattern, GLOB_ONLYDIR | GLOB_APPEND, NULL, &folders);
        buffer_format(&patterns, "%s%s", patterns.count ? " or " : "", pattern);
    }
    size_t count = 0;
    for (size_t i = 0; i < folders.gl_pathc; i++)
        if (is_abandoned(folders.gl_pathv[i]))
            recover_folder(options, folders.gl_pathv[i], &count);
    return count ? NULL
                 : error_new("there is nothing to recover: no killed 'dowse run' of this user has "
                             "left counters in %s",
                             buffer_text(&patterns));
}
