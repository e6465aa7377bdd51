#include "engine/linux/own_link.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/linux/signal_mask.h"

void own_link_init(int fd)
{
    struct stat status = {0};
    RAW_SYSCALL(fstat, fd, (long)&status);
    engine.executable_file.device = status.st_dev;
    engine.executable_file.inode = status.st_ino;
    if (engine.ask_for_keeper)
        engine.ask_for_keeper(fd);
}

bool own_link_catch_up(void)
{
    if (engine.ask_for_keeper)
        engine.ask_for_keeper(-1);
    return engine.ask_for_keeper;
}

static bool leads_to_executable(const char *path)
{
    struct stat status = {0};
    return RAW_SYSCALL(stat, (long)path, (long)&status) == 0 &&
           status.st_dev == engine.executable_file.device &&
           status.st_ino == engine.executable_file.inode;
}

const char *own_link_target(struct message *room)
{
    if (leads_to_executable(engine.executable) || !engine.ask_for_keeper)
        return engine.executable;
    message_format(room, "/proc/%d/exe", engine.ask_for_keeper(-1));
    return leads_to_executable(room->text) ? room->text : engine.executable;
}

bool own_link_is_at(uint64_t path)
{
    char text[32];
    if (!path || !program_read_text(text, path, sizeof text) || !starts_with(text, "/proc/"))
        return false;
    return strcmp(text + 6, "self/exe") == 0 || strcmp(text + 6, "thread-self/exe") == 0 ||
           strcmp(text + 6, MESSAGE("%ld/exe", RAW_SYSCALL(getpid, 0))->text) == 0;
}

static long read_link(uint64_t buffer, int capacity)
{
    if (capacity <= 0)
        return -EINVAL;
    size_t length = min_u64(strlen(engine.executable), capacity);
    return program_write(buffer, engine.executable, length) ? (long)length : -EFAULT;
}

static bool follows_links(const struct system_call *call)
{
    switch (call->number) {
    case SYS_open:
        return !(call->arguments[1] & O_NOFOLLOW);
    case SYS_openat:
        return !(call->arguments[2] & O_NOFOLLOW);
    case SYS_newfstatat:
        return !(call->arguments[3] & AT_SYMLINK_NOFOLLOW);
    case SYS_statx:
        return !(call->arguments[2] & AT_SYMLINK_NOFOLLOW);
    default:
        return true;
    }
}

long own_link_call(struct system_call call)
{
    bool has_folder =
        call.number != SYS_readlink && call.number != SYS_open && call.number != SYS_stat;
    long *path = &call.arguments[has_folder];
    if (!follows_links(&call) || !own_link_is_at(*path))
        return signal_mask_system_call(&call);
    struct message room = {0};
    const char *target = own_link_target(&room);
    if (target == engine.executable &&
        (call.number == SYS_readlink || call.number == SYS_readlinkat))
        return read_link(path[1], (int)path[2]);
    *path = (long)target;
    return signal_mask_system_call(&call);
}
