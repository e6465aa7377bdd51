#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "capture/gdb/core_file.h"

static void append_part(struct buffer *out, const char *text)
{
    for (; *text && *text != '\n'; text++)
        buffer_push(out, (char)(*text == '/' ? '!' : *text));
}

/* As core(5) has them. One that is not known stands for nothing, as in the kernel. */
static void append_field(struct buffer *out, char letter, const struct watched *watched,
                         uint32_t tid, uint32_t signal)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (letter == 'e')
        text = files_text("/proc/%d/comm", watched->pid);
    else if (letter == 'h')
        text = files_text("/proc/sys/kernel/hostname");
    else if (letter == 'E' || letter == 'f')
        buffer_format(&text, "%s",
                      letter == 'E' ? watched->executable->path
                                    : path_base(watched->executable->path));
    else if (letter == 'p' || letter == 'P')
        buffer_format(&text, "%d", watched->pid);
    else if (letter == 'i' || letter == 'I' || letter == 's')
        buffer_format(&text, "%u", letter == 's' ? signal : tid);
    else if (letter == 'u' || letter == 'g')
        buffer_format(&text, "%u", letter == 'u' ? getuid() : getgid());
    else if (letter == 't')
        buffer_format(&text, "%ld", time(NULL));
    else if (letter == '%')
        buffer_push(&text, '%');
    append_part(out, buffer_text(&text));
}

static bool may_write(const char *path)
{
    struct stat status;
    AUTO(free) char *folder = memory_format("%.*s.", (int)(path_base(path) - path), path);
    return access(folder, W_OK) == 0 && (lstat(path, &status) != 0 || S_ISREG(status.st_mode));
}

char *core_file_choose_path(const struct watched *watched, uint32_t tid, uint32_t signal)
{
    AUTO(free) char *link = memory_format("/proc/%u/cwd", tid);
    AUTO(free) char *folder = realpath(link, NULL) ?: memory_string(".");
    SCOPED(buffer_deinit) struct buffer pattern = files_text("/proc/sys/kernel/core_pattern");
    SCOPED(buffer_deinit) struct buffer adds_pid = files_text("/proc/sys/kernel/core_uses_pid");
    SCOPED(buffer_deinit) struct buffer path = {0};
    if (*pattern.items != '/')
        buffer_format(&path, "%s/", folder);
    for (const char *next = pattern.items; *next && *next != '\n'; next++) {
        if (*next == '%' && next[1])
            append_field(&path, *++next, watched, tid, signal);
        else
            buffer_push(&path, *next);
    }
    if (*adds_pid.items == '1' && !strstr(pattern.items, "%p"))
        buffer_format(&path, ".%d", watched->pid);
    bool is_file = !strchr("|@\n", *pattern.items);
    return is_file && may_write(buffer_text(&path))
               ? memory_string(buffer_text(&path))
               : memory_format("%s/core.%d", folder, watched->pid);
}
