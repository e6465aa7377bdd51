/* Looks at its own executable, or at its heap. The first argument says how. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRY(...) report(#__VA_ARGS__, (__VA_ARGS__))

static char **arguments;
static void *volatile sink;

static void report(const char *call, long result)
{
    dprintf(1, "%s: %s\n", call, result < 0 ? strerror(errno) : "allowed");
}

__attribute__((noipa)) void lose(void)
{
    sink = malloc(111);
    sink = NULL;
}

static int open_to_write(const char *path)
{
    int fd = open(path, O_WRONLY);
    return fd < 0 ? fd : close(fd);
}

static int copy(const char *path, int to)
{
    int from = open(path, O_RDONLY);
    sendfile(to, from, NULL, 1 << 30);
    close(from);
    return to;
}

static void self(void)
{
    TRY(open_to_write(arguments[0]));
    TRY(open_to_write("/proc/self/exe"));
    TRY(truncate(arguments[0], 0));
    TRY(execl("/dev/null", "null", NULL));
    TRY(open_to_write(arguments[0]));
}

static void former(void)
{
    TRY(open_to_write("copy"));
}

/* Once it has said that it runs, it does what the next byte of its input says. */
static void obey(void)
{
    char order = 0;
    puts("ready");
    fflush(stdout);
    if (read(0, &order, 1) == 1 && order == 'x')
        execl(arguments[2], "own_file", "former", NULL);
}

static void life_of_a_copy(void)
{
    int fd = copy("/proc/self/exe", open("copy", O_WRONLY | O_CREAT | O_TRUNC, 0755));
    TRY(execl("copy", "copy", NULL));
    close(fd);
    for (const char *order = "exkexkexk"; *order; order++) {
        int down[2], up[2];
        char line[100] = "";
        if (pipe(down) != 0 || pipe(up) != 0)
            exit(1);
        pid_t child = fork();
        if (child == 0) {
            dup2(down[0], 0);
            dup2(up[1], 1);
            execl("copy", "copy", "obey", arguments[0], NULL);
        }
        TRY(read(up[0], line, sizeof line));
        TRY(open_to_write("copy"));
        TRY(*order == 'k' ? kill(child, SIGKILL) : write(down[1], order, 1));
        wait(NULL);
        TRY(open_to_write("copy"));
        if (*order == 'x' && read(up[0], line, sizeof line - 1) > 0)
            dprintf(1, "after the exec, %s", line);
    }
}

static void show_link(void)
{
    char target[4096] = "", start[4] = "";
    TRY(readlink("/proc/self/exe", target, sizeof target - 1));
    TRY(read(open("/proc/self/exe", O_RDONLY), start, sizeof start));
    dprintf(1, "%s, %.3s\n", strrchr(target, '/'), start + 1);
}

static void vanish(void)
{
    rename(arguments[0], "renamed");
    show_link();
    unlink("renamed");
    show_link();
    TRY(execl("/proc/self/exe", "again", "show_link", NULL));
}

static void run_a_copy(void)
{
    close(copy("/proc/self/exe", open("copy", O_WRONLY | O_CREAT | O_TRUNC, 0755)));
    execl("copy", "copy", arguments[2], NULL);
}

static void from_memory(void)
{
    int fd = copy("/proc/self/exe", memfd_create("own", MFD_CLOEXEC));
    TRY(fexecve(fd, (char *[]){"again", "show_link", NULL}, environ));
}

static void library_from_memory(void)
{
    char path[40];
    sprintf(path, "/proc/self/fd/%d", copy(arguments[2], memfd_create("library", 0)));
    ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "lose"))();
    exit(0);
}

/* As some servers do, it writes its title over its arguments and its environment. */
static void retitle(void)
{
    char *path = strdup(arguments[0]), *last = arguments[1];
    for (char **variable = environ; *variable; variable++)
        last = *variable;
    memset(arguments[0], 'x', last + strlen(last) - arguments[0]);
    clearenv();
    execl(path, "again", "show_link", NULL);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void statistics(void)
{
    struct mallinfo2 before = mallinfo2();
    int old_before = mallinfo().uordblks;
    sink = malloc(50000);
    struct mallinfo2 with = mallinfo2();
    int old_with = mallinfo().uordblks;
    free(sink);
    struct mallinfo2 after = mallinfo2();
    printf("%zu %d %zu %d %d\n", with.uordblks - before.uordblks, old_with - old_before,
           with.uordblks - after.uordblks, with.arena == with.uordblks + with.fordblks,
           mallopt(M_TRIM_THRESHOLD, 1 << 20));
    malloc_trim(0);
    sink = malloc(70000);
    stderr = stdout;
    malloc_stats();
    printf("%d\n", malloc_info(0, stdout));
    free(sink);
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*function)(void);
    } cases[] = {
        CASE(self),           CASE(former),      CASE(obey),
        CASE(life_of_a_copy), CASE(show_link),   CASE(vanish),
        CASE(run_a_copy),     CASE(from_memory), CASE(library_from_memory),
        CASE(retitle),        CASE(statistics),
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].function();
    lose();
}
