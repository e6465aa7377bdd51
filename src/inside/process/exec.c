#include "process/exec.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/glob.h"
#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/folder.h"
#include "process/process.h"

uint32_t process_exec_hash(const char *name)
{
    uint64_t hash = 0;
    for (size_t i = 0; name[i] && i < sizeof((struct message *)0)->text - 1; i++)
        hash = hash_u64(hash + (uint8_t)name[i]);
    return hash | 1;
}

struct message process_exec_name(int folder, const char *path)
{
    struct message name = {0};
    if (folder != AT_FDCWD && path[0] != '/')
        message_format(&name, "/dev/fd/%d%s", folder, path[0] ? "/" : "");
    message_add(&name, path);
    return name;
}

static void announce(int folder, const char *path)
{
    struct message name = process_exec_name(folder, path);
    /* dowse has another working folder and other descriptors. */
    char whole[sizeof((struct letter *)0)->text] = "";
    if (strcmp(path, "/proc/self/exe") == 0) { /* under the engine, that link names the engine */
        text_copy(whole, sizeof whole, process.executable);
    } else if (path[0] != '/' || starts_with(path, "/proc/")) {
        long fd = RAW_SYSCALL(open, (long)name.text, O_PATH | O_CLOEXEC);
        raw_path_of(fd, whole, sizeof whole);
        RAW_SYSCALL(close, fd);
    }
    letters_send(&process.ledger, LETTER_EXECUTING, process_exec_hash(name.text),
                 whole[0] ? whole : name.text);
}

static bool is_readable(const char *path)
{
    return RAW_SYSCALL(access, (long)path, R_OK) == 0;
}

static bool has_own_root(const struct ledger_control *control)
{
    struct stat root;
    return RAW_SYSCALL(stat, (long)"/", (long)&root) != 0 || root.st_dev != control->root_device ||
           root.st_ino != control->root_inode;
}

static bool find_own_file(struct process_exec *exec, bool has_libraries)
{
    const struct ledger_control *control = process.ledger.control;
    if (is_readable(control->own_file) && !(has_libraries && has_own_root(control))) {
        message_add(&exec->own_file, control->own_file);
        return true;
    }
    exec->is_in_kit = true;
    letters_ask(&process.ledger, LETTER_KIT, 0, NULL);
    for (size_t i = 0; i < ARRAY_COUNT(kit_parents); i++) {
        exec->own_file = (struct message){0};
        message_format(&exec->own_file, "%s/%s/%s", kit_parents[i], control->kit_name,
                       path_base(control->own_file));
        if (is_readable(exec->own_file.text))
            return true;
    }
    return false;
}

static bool give_up(enum obstacle obstacle, long result)
{
    letters_send(&process.ledger, LETTER_OBSTACLE, letter_obstacle(obstacle, (int)-result), NULL);
    return false;
}

static bool matches_any(const char *patterns, const char *text)
{
    for (; *patterns; patterns += strlen(patterns) + 1)
        if (glob_matches(patterns, text))
            return true;
    return false;
}

bool process_exec_minds_arguments(void)
{
    return process.ledger.control && process.ledger.control->skipped_arguments[0];
}

bool process_exec_skips_argument(const char *argument)
{
    return matches_any(process.ledger.control->skipped_arguments, argument);
}

bool process_exec_begin(struct process_exec *out, int folder, const char *path, bool has_libraries,
                        bool has_skipped_argument)
{
    *out = (struct process_exec){.control_fd = -1};
    const struct ledger_control *control = process.ledger.control;
    if (!control || !ledger_is_served(control))
        return false;
    if (RAW_SYSCALL(getpid, 0) != process.pid)
        process_note_child();
    announce(folder, path);
    bool owes_status = control->has_failed && RAW_SYSCALL(getpid, 0) == control->own_pid;
    if (!owes_status &&
        (control->skips_execs || has_skipped_argument || matches_any(control->skipped_paths, path)))
        return give_up(OBSTACLE_LEFT_OUT, 0);
    if (!find_own_file(out, has_libraries))
        return give_up(OBSTACLE_KIT, 0);
    if (!folder_is_reachable(&process.ledger)) {
        out->control_fd = folder_open(&process.ledger, LEDGER_CONTROL_NAME, 0);
        if (out->control_fd < 0)
            return give_up(OBSTACLE_CONTROL, out->control_fd);
        RAW_SYSCALL(fcntl, out->control_fd, F_SETFD, 0);
        message_format(&out->setting, "%ld:", out->control_fd);
    }
    message_add(&out->setting, process.ledger.folder);
    return true;
}

void process_exec_fail(const struct process_exec *exec)
{
    if (exec->control_fd >= 0)
        RAW_SYSCALL(close, exec->control_fd);
    letters_send(&process.ledger, LETTER_EXEC_FAILED, 0, NULL);
}
