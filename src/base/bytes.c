#include "base/bytes.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/memory.h"

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.count == b.count && (!a.count || memcmp(a.start, b.start, a.count) == 0);
}

char *bytes_hex(struct bytes bytes)
{
    char *text = NEW_ARRAY(char, 2 * bytes.count + 1);
    for (size_t i = 0; i < bytes.count; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes.start[i]);
    return text;
}

struct error *bytes_map_file(const char *path, struct bytes *out)
{
    *out = (struct bytes){0};
    /* O_NONBLOCK, or a named pipe would hold us until it had a writer. */
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno("%s", path);
    if (!S_ISREG(status.st_mode))
        return error_new("%s is not a regular file", path);
    if (!status.st_size)
        return NULL;
    void *start = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (start == MAP_FAILED)
        return error_errno("%s", path);
    *out = (struct bytes){start, status.st_size};
    return NULL;
}

struct bytes bytes_map_memory(size_t count)
{
    void *start = mmap(NULL, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return (struct bytes){0};
    madvise(start, count, MADV_HUGEPAGE);
    return (struct bytes){start, count};
}

void bytes_unmap(struct bytes *bytes)
{
    if (bytes->count)
        munmap((void *)bytes->start, bytes->count);
    *bytes = (struct bytes){0};
}
