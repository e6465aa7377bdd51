#include "tracker/engine_exec.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/syscall.h"
#include "ledger/layout/command.h"
#include "ledger/writer/footprint.h"
#include "tracker/tracker.h"

enum {
    START_BYTES = 1024,
    MOST_INTERPRETERS = 4, /* as in the kernel */
};

static long open_program(int folder, const char *path, int flags)
{
    if (!*path)
        return RAW_SYSCALL(open, (long)MESSAGE("/proc/self/fd/%d", folder)->text, O_RDONLY | flags);
    return RAW_SYSCALL(openat, folder, (long)path, O_RDONLY | O_NONBLOCK | flags);
}

static enum linkage linkage_of_whole(long fd)
{
    struct stat status;
    if (RAW_SYSCALL(fstat, fd, (long)&status) != 0 || status.st_mode & (S_ISUID | S_ISGID) ||
        RAW_SYSCALL(faccessat2, fd, (long)"", X_OK, AT_EMPTY_PATH | AT_EACCESS) == -EACCES)
        return LINKAGE_OTHER;
    long file =
        footprint_call(SYS_mmap, (const long[6]){0, status.st_size, PROT_READ, MAP_PRIVATE, fd});
    if (file < 0)
        return LINKAGE_OTHER;
    enum linkage linkage = linkage_find((struct bytes){(const uint8_t *)file, status.st_size});
    RAW_SYSCALL(munmap, file, status.st_size);
    return linkage;
}

enum linkage engine_exec_linkage(int folder, const char *path, int flags)
{
    _Alignas(8) char start[START_BYTES + 1];
    int follow = flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0;
    for (unsigned depth = 0; depth <= MOST_INTERPRETERS; depth++) {
        long fd = open_program(folder, path, O_CLOEXEC | follow);
        long count = RAW_SYSCALL(pread64, fd, (long)start, START_BYTES, 0);
        start[count > 0 ? count : 0] = '\0';
        enum linkage linkage = LINKAGE_OTHER;
        if (starts_with(start, ELFMAG))
            linkage = linkage_find((struct bytes){(const uint8_t *)start, count}) == LINKAGE_GLIBC
                          ? LINKAGE_GLIBC
                          : linkage_of_whole(fd);
        RAW_SYSCALL(close, fd);
        if (!starts_with(start, "#!"))
            return linkage;
        char *interpreter = start + 2 + strspn(start + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
        folder = AT_FDCWD;
        follow = 0;
    }
    return LINKAGE_OTHER;
}

bool engine_exec_is_possible(const struct process_exec *next)
{
    return !next->is_in_kit &&
           RAW_SYSCALL(access, (long)process.ledger.control->engine_file, R_OK | X_OK) == 0;
}

size_t engine_exec_words(char *const *arguments, size_t variable_count)
{
    size_t count = 0;
    while (arguments && arguments[count])
        count++;
    return ENGINE_ARGUMENT_PROGRAM + count + 2 * variable_count + 3;
}

long engine_exec_run(const struct engine_exec *exec, const struct process_exec *next,
                     const char **room)
{
    long fd = open_program(exec->folder, exec->path, 0);
    if (fd < 0)
        return fd;
    const char **word = room + ENGINE_ARGUMENT_PROGRAM;
    room[0] = process.ledger.control->engine_file;
    room[ENGINE_ARGUMENT_PROBE] = ENGINE_RUN_PROBE;
    room[ENGINE_ARGUMENT_SETTINGS] = next->setting.text;
    room[ENGINE_ARGUMENT_DESCRIPTOR] = MESSAGE("%ld", fd)->text;
    struct message name = process_exec_name(exec->folder, exec->path);
    room[ENGINE_ARGUMENT_PATH] = name.text;
    room[ENGINE_ARGUMENT_FILTERS] = "0";
    for (char *const *argument = exec->arguments; argument && *argument; argument++)
        *word++ = *argument;
    if (word == room + ENGINE_ARGUMENT_PROGRAM)
        *word++ = ""; /* what the kernel gives a program that has no arguments */
    *word++ = NULL;
    const char **environment = word;
    for (char *const *variable = exec->environment; *variable; variable++) {
        const char *letter = engine_cut_variable(*variable);
        if (letter)
            *word++ = letter;
        *word++ = letter ? *variable + 1 : *variable;
    }
    *word = NULL;
    footprint_hand_on(HEIR_ENGINE, 0, NULL);
    long result =
        raw_syscall6(SYS_execve, (const long[6]){(long)room[0], (long)room, (long)environment});
    footprint_resume();
    RAW_SYSCALL(close, fd);
    return result;
}
