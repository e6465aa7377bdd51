#include "engine/load/image.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/syscall.h"

bool image_is_loadable(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
           (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
           header->e_phentsize == sizeof(Elf64_Phdr);
}

static bool is_plainly_executable(int fd)
{
    struct stat status;
    return RAW_SYSCALL(fstat, fd, (long)&status) == 0 && S_ISREG(status.st_mode) &&
           RAW_SYSCALL(faccessat2, fd, (long)"", X_OK, AT_EMPTY_PATH | AT_EACCESS) == 0 &&
           !((status.st_mode & S_ISUID) && status.st_uid != RAW_SYSCALL(geteuid, 0)) &&
           !((status.st_mode & S_ISGID) && status.st_gid != RAW_SYSCALL(getegid, 0)) &&
           RAW_SYSCALL(fgetxattr, fd, (long)"security.capability", 0, 0) <= 0;
}

/* With arguments that cannot be read, this fails in any case. */
static long try_exec(int fd)
{
    return RAW_SYSCALL(execveat, fd, (long)"", -1, 0, AT_EMPTY_PATH);
}

/* A lease is refused for such a file, but on a network for other reasons too. Only the file's owner
 * may ask for one. Its signal is one that a process ignores unless it says otherwise. */
static bool refuses_lease(int fd)
{
    struct statfs system = {0};
    RAW_SYSCALL(fstatfs, fd, (long)&system);
    if (system.f_type == NFS_SUPER_MAGIC || system.f_type == CIFS_SUPER_MAGIC ||
        system.f_type == SMB2_SUPER_MAGIC)
        return false;
    RAW_SYSCALL(fcntl, fd, F_SETSIG, SIGURG);
    long result = RAW_SYSCALL(fcntl, fd, F_SETLEASE, F_RDLCK);
    RAW_SYSCALL(fcntl, fd, F_SETLEASE, F_UNLCK);
    return result == -EAGAIN;
}

/* Since Linux 6.8, exec opens the file before it reads the arguments. */
static bool is_open_for_writing(int fd)
{
    return try_exec(-1) == -EFAULT ? refuses_lease(fd) : try_exec(fd) == -ETXTBSY;
}

static bool may_execute(struct program_launch *launch, int fd)
{
    if (!is_plainly_executable(fd))
        return false;
    launch->is_busy = is_open_for_writing(fd);
    return !launch->is_busy;
}

static int open_file(const char *path)
{
    return (int)RAW_SYSCALL(open, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool read_exactly(int fd, void *to, long bytes, uint64_t offset)
{
    return RAW_SYSCALL(pread64, fd, (long)to, bytes, offset) == bytes;
}

static bool read_headers(struct image *image)
{
    const Elf64_Ehdr *header = &image->header;
    return read_exactly(image->fd, &image->header, sizeof *header, 0) &&
           image_is_loadable(header) && header->e_phnum > 0 && header->e_phnum <= SEGMENTS_MAX &&
           read_exactly(image->fd, image->segments, header->e_phnum * sizeof(Elf64_Phdr),
                        header->e_phoff);
}

static bool open_interpreter(struct program_launch *launch)
{
    for (unsigned i = 0; i < launch->program.header.e_phnum; i++) {
        const Elf64_Phdr *segment = &launch->program.segments[i];
        char path[4096] = "";
        if (segment->p_type != PT_INTERP)
            continue;
        if (segment->p_filesz >= sizeof path ||
            !read_exactly(launch->program.fd, path, segment->p_filesz, segment->p_offset))
            return false;
        launch->interpreter.fd = open_file(path);
        return may_execute(launch, launch->interpreter.fd) && read_headers(&launch->interpreter);
    }
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* The interpreter, and all the rest of the line as one argument. Returns the first, or NULL. */
static const char *parse_script_line(struct program_launch *launch, char *line)
{
    char *end = line, *limit = line + SCRIPT_LINE_BYTES - 1;
    while (end < limit && *end && *end != '\n')
        end++;
    while (is_blank(end[-1]))
        end--;
    *end = 0;
    char *name = line + 2;
    while (is_blank(*name))
        name++;
    char *argument = name;
    while (*argument && !is_blank(*argument))
        argument++;
    if (argument == name || argument == limit)
        return NULL;
    while (is_blank(*argument))
        *argument++ = 0;
    if (*argument)
        launch->prefix[launch->prefix_count++] = argument;
    return launch->prefix[launch->prefix_count++] = name;
}

static bool follow_scripts(struct program_launch *launch)
{
    for (unsigned depth = 0; may_execute(launch, launch->program.fd); depth++) {
        if (read_headers(&launch->program))
            return true;
        if (depth == SCRIPT_DEPTH_MAX)
            return false;
        char *line = memset(launch->lines[depth], 0, SCRIPT_LINE_BYTES);
        RAW_SYSCALL(pread64, launch->program.fd, (long)line, SCRIPT_LINE_BYTES, 0);
        const char *name = memcmp(line, "#!", 2) == 0 ? parse_script_line(launch, line) : NULL;
        if (!name)
            return false;
        RAW_SYSCALL(close, launch->program.fd);
        launch->program.fd = open_file(name);
    }
    return false;
}

bool launch_open(struct program_launch *launch, int fd)
{
    launch->program.fd = (int)RAW_SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, 0);
    launch->interpreter.fd = -1;
    launch->prefix_count = 0;
    launch->is_busy = false;
    if (follow_scripts(launch) && open_interpreter(launch))
        return true;
    launch_close(launch);
    return false;
}

void launch_close(const struct program_launch *launch)
{
    RAW_SYSCALL(close, launch->program.fd);
    RAW_SYSCALL(close, launch->interpreter.fd);
}
