/* Which pages of a live process's shared mapping hold anything. The process's own page tables do
 * not say: fork does not copy them. Reading a page that does not exist would make it. */
#include "target/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/files.h"
#include "base/ranges.h"
#include "base/text.h"

enum {
    STAT_BLOCK_BYTES = 512,
    FORKED_WITHOUT_EXEC = 0x40, /* among a process's flags */
    MOST_ANCESTORS = 64,
};

/* Opening a device or a pipe could have effects. @inode is 0 if any will do. */
static int open_regular(const char *path, uint64_t inode)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || (inode && status.st_ino != inode))
        return -1;
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static int open_by_descriptor(pid_t pid, const struct target_mapping *mapping)
{
    AUTO(free) char *pattern = memory_format("/proc/%d/fd/*", pid);
    SCOPED(globfree) glob_t links = {0};
    glob(pattern, GLOB_NOSORT, NULL, &links);
    int file = -1;
    for (size_t i = 0; file < 0 && i < links.gl_pathc; i++) {
        char name[PATH_MAX] = "";
        if (readlink(links.gl_pathv[i], name, sizeof name - 1) > 0 &&
            starts_with(name, mapping->path))
            file = open_regular(links.gl_pathv[i], mapping->inode);
    }
    return file;
}

/* Even anonymous shared memory is a file, but only a privileged user may open that one. */
static int open_backing(pid_t pid, const struct target_mapping *mapping)
{
    AUTO(free)
    char *exact = memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
                                mapping->range.start, mapping->range.end);
    int file = open_regular(exact, 0);
    if (file >= 0)
        return file;
    if (mapping->deleted)
        return open_by_descriptor(pid, mapping);
    AUTO(free) char *named = memory_format("/proc/%d/root%s", pid, mapping->path);
    return open_regular(named, mapping->inode);
}

/* False if the file does not know its holes, or is too much to read from a disk. */
static bool find_in_file(int file, const struct target_mapping *mapping, struct range range,
                         struct range_vector *out)
{
    struct stat status;
    struct statfs system;
    if (fstat(file, &status) != 0 || fstatfs(file, &system) != 0)
        return false;
    const uint64_t shift = mapping->range.start - mapping->file_offset;
    for (uint64_t next = range.start; next < range.end;) {
        off_t data = lseek(file, (off_t)(next - shift), SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        off_t hole = lseek(file, data, SEEK_HOLE);
        if (data < 0 || hole <= data || hole + shift <= next)
            return false;
        next = min_u64(align_up(hole + shift, PAGE_BYTES), range.end);
        ranges_append(out, (struct range){max_u64(data + shift, range.start), next});
    }
    uint64_t bytes = ranges_size(out);
    return system.f_type == TMPFS_MAGIC ||
           (bytes <= LARGEST_SHARED_BYTES &&
            bytes <= (uint64_t)status.st_blocks * STAT_BLOCK_BYTES + PAGE_BYTES);
}

/* The parent of a process that is a copy of it, 0 for one that has run a program since, or -1. */
static pid_t forked_from(pid_t pid)
{
    SCOPED(buffer_deinit) struct buffer text = files_text("/proc/%d/stat", pid);
    const char *after_name = strrchr(text.items, ')');
    pid_t parent;
    unsigned flags;
    if (!after_name || sscanf(after_name, ") %*c %d %*d %*d %*d %*d %u", &parent, &flags) != 2)
        return -1;
    if (!(flags & FORKED_WITHOUT_EXEC))
        return 0;
    return parent ?: -1;
}

static bool has_mapping(pid_t pid, const struct target_mapping *mapping)
{
    AUTO(target_destroy) struct target *other = NULL;
    AUTO(error_destroy) struct error *error = target_open_process(pid, &other);
    const struct target_mapping *same =
        error ? NULL : target_find_mapping(other, mapping->range.start);
    return same && same->shared && same->inode == mapping->inode;
}

/* A pointer into a process's heap was written by that process, or by an ancestor before it forked.
 * Each has those pages in its tables, unless the kernel has written them out. Returns whether all
 * of them could be asked. */
static bool find_in_family(pid_t pid, const struct target_mapping *mapping, struct range range,
                           struct range_vector *out)
{
    for (unsigned count = 0; count < MOST_ANCESTORS; count++) {
        AUTO(close) int pagemap = files_open("/proc/%d/pagemap", pid);
        if (pagemap < 0)
            return false;
        pagemap_used_ranges(pagemap, range, true, out);
        pid = forked_from(pid);
        if (pid <= 0 || !has_mapping(pid, mapping))
            return pid == 0;
    }
    return false;
}

/* Anonymous memory can leave a page table only for the swap space. A file's pages also leave it
 * when they are written back, or mapped anew. */
static bool stays_in_tables(const struct target_mapping *mapping)
{
    struct sysinfo system;
    return strcmp(mapping->path, "/dev/zero") == 0 && sysinfo(&system) == 0 &&
           system.freeswap == system.totalswap;
}

bool shared_pages_find(pid_t pid, const struct target_mapping *mapping, struct range range,
                       struct range_vector *out)
{
    SCOPED(range_vector_deinit) struct range_vector found = {0};
    AUTO(close) int file = open_backing(pid, mapping);
    bool is_complete = file >= 0 && find_in_file(file, mapping, range, &found);
    if (!is_complete && range_size(mapping->range) <= LARGEST_SHARED_BYTES) {
        range_vector_push(out, range);
        return true;
    }
    if (!is_complete) {
        found.count = 0;
        is_complete = find_in_family(pid, mapping, range, &found) && stays_in_tables(mapping);
        ranges_normalise(&found);
    }
    range_vector_push_all(out, &found);
    return is_complete;
}
