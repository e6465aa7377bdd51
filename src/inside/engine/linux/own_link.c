#include "engine/linux/own_link.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/linux/signal_mask.h"
#include "engine/message.h"

bool own_link_is_at(uint64_t path)
{
    char text[32];
    if (!path || !program_read_text(text, path, sizeof text) || !starts_with(text, "/proc/"))
        return false;
    struct message by_number = {0};
    message_add_number(&by_number, RAW_SYSCALL(getpid, 0), 10);
    message_add(&by_number, "/exe");
    return strcmp(text + 6, "self/exe") == 0 || strcmp(text + 6, "thread-self/exe") == 0 ||
           strcmp(text + 6, by_number.text) == 0;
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
    if (follows_links(&call) && own_link_is_at(*path)) {
        if (call.number == SYS_readlink || call.number == SYS_readlinkat)
            return read_link(path[1], (int)path[2]);
        *path = (long)engine.executable;
    }
    return signal_mask_system_call(call.number, call.arguments);
}
