#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

int files_open(const char *format, ...)
{
    AUTO(free) char *path = FORMAT_ARGUMENTS(format);
    return open(path, O_RDONLY | O_CLOEXEC);
}

struct buffer files_text(const char *format, ...)
{
    AUTO(free) char *path = FORMAT_ARGUMENTS(format);
    struct buffer text = {0};
    error_destroy(buffer_read_file(&text, path));
    buffer_text(&text);
    return text;
}

void *files_read_items(int fd, uint64_t offset, size_t count, size_t item_bytes)
{
    char *items = memory_array(count, item_bytes);
    ssize_t got = 1;
    for (size_t done = 0, bytes = count * item_bytes; done < bytes && got > 0; done += got)
        got = pread(fd, items + done, bytes - done, (off_t)(offset + done));
    return items;
}

void files_empty_folder(int fd)
{
    DIR *entries = fdopendir(fd);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        unlinkat(fd, entry->d_name, 0);
    closedir(entries);
}
