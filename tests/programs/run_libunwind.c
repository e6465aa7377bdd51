/* A preloaded allocator that writes each distinct stack, as libunwind finds it, to the file
 * "stacks": the hexadecimal offset of each call within its module. */
#include <dlfcn.h>
#include <fcntl.h>
#include <libunwind.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_FRAMES = 1024,
    SLOTS = 1 << 20
};

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static uint64_t seen[SLOTS];

static int is_new(void **frames, int count)
{
    uint64_t hash = 1;
    for (int i = 0; i < count; i++)
        hash = (hash ^ hash >> 29 ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15U;
    uint64_t slot = hash >> 44;
    while (seen[slot] && seen[slot] != hash)
        slot = (slot + 1) % SLOTS;
    int was_free = !seen[slot];
    seen[slot] = hash;
    return was_free;
}

static void note(void)
{
    static void *frames[MOST_FRAMES];
    static char line[MOST_FRAMES * 17];
    static int fd;
    int count = unw_backtrace(frames, MOST_FRAMES), length = 0;
    if (!is_new(frames, count))
        return;
    for (int i = 0; i < count; i++) {
        struct dl_find_object object;
        _dl_find_object(frames[i], &object);
        const struct link_map *module = object.dlfo_link_map;
        if (!strstr(module->l_name, "run_libunwind") && !strstr(module->l_name, "dowse-tracker"))
            length += sprintf(line + length, "%lx ", (uintptr_t)frames[i] - 1 - module->l_addr);
    }
    line[length++] = '\n';
    fd = fd ? fd : open("stacks", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (write(fd, line, length) != length)
        _exit(99);
}

void *malloc(size_t size)
{
    note();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    note();
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    note();
    return __libc_realloc(block, size);
}
