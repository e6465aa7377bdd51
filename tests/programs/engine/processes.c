/* Starts processes in every way, and prints what each of them finds. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char *const environment[] = {"ONLY=this", "LD_BIND_NOW=1", NULL};

static void print_file(const char *path)
{
    char text[512];
    int fd = open(path, O_RDONLY);
    long bytes = read(fd, text, sizeof text);
    for (long i = 0; i < bytes; i++)
        putchar(text[i] >= ' ' ? text[i] : '|');
    printf(" from descriptor %d\n", fd);
    close(fd);
}

static int describe_self(char **argv)
{
    char link[4096] = "";
    while (*argv)
        printf("[%s]", *argv++);
    for (char **variable = environ; *variable; variable++)
        printf(" %s", *variable);
    printf(" run as %s, link %s, ignoring %d\n", (char *)getauxval(AT_EXECFN),
           readlink("/proc/self/exe", link, sizeof link) > 0 ? basename(link) : "none",
           signal(SIGUSR2, SIG_IGN) == SIG_IGN);
    print_file("/proc/self/cmdline");
    print_file("/proc/self/environ");
    return 3;
}

static void reap(const char *how, pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    printf("%s: status %x\n", how, status);
}

static void write_file(const char *path, const char *text, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    dprintf(fd, "%s", text);
    close(fd);
}

static void spawn(const char *path)
{
    pid_t child;
    int error =
        posix_spawn(&child, path, NULL, NULL, (char *[]){"name", "child", NULL}, environment);
    if (error)
        printf("%s: %s\n", path, strerror(error));
    else
        reap(path, child);
}

static void spawn_all(const char *self)
{
    char line[4200];
    snprintf(line, sizeof line, "#!  %s  child  two words \t\nrest", self);
    write_file("script", line, 0755);
    write_file("nested", "#!./script\n", 0755);
    write_file("loop", "#!./loop\n", 0755);
    write_file("orphan", "#!/no/such/interpreter\n", 0755);
    write_file("text", "echo no first line\n", 0755);
    write_file("plain", line, 0644);
    for (const char *const *path =
             (const char *const[]){"/proc/self/exe", "./script", "./nested", "./loop", "./orphan",
                                   "./text", "./plain", "./missing", ".", NULL};
         *path; path++)
        spawn(*path);
}

static int set_flag(void *flag)
{
    return *(int *)flag = 5;
}

static void share_memory(void)
{
    static char stack[1 << 16];
    static volatile int flag;
    pid_t child = vfork();
    if (child == 0) {
        flag = 4;
        signal(SIGUSR2, SIG_DFL);
        _exit(4);
    }
    reap("vfork", child);
    printf("flag %d, still ignoring %d\n", flag, signal(SIGUSR2, SIG_IGN) == SIG_IGN);
    reap("clone", clone(set_flag, stack + sizeof stack, CLONE_VM | SIGCHLD, (void *)&flag));
    reap("clone apart", clone(set_flag, stack + sizeof stack, SIGCHLD, &(int){0}));
    printf("flag %d\n", flag);
}

static void *keep_busy(void *stop)
{
    struct timespec now;
    while (!*(volatile int *)stop)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return NULL;
}

static void fork_beside_thread(const char *self)
{
    static int stop;
    pthread_t thread;
    pthread_create(&thread, NULL, keep_busy, &stop);
    pid_t child = fork();
    if (child == 0)
        abort();
    waitpid(child, NULL, 0);
    if ((child = fork()) == 0)
        _exit(fexecve(open(self, O_RDONLY | O_CLOEXEC), (char *[]){"by fd", "child", NULL},
                      environment));
    reap("fexecve", child);
    stop = 1;
    pthread_join(thread, NULL);
}

static void *exit_last(void *first)
{
    pthread_join(*(pthread_t *)first, NULL);
    puts("the first thread has gone");
    return NULL;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    if (argc > 1)
        return describe_self(argv);
    print_file("/proc/self/comm");
    long result = syscall(9999);
    printf("unknown call: %ld %d\n", result, errno);
    result = syscall(SYS_execve, argv[0], 8, NULL);
    printf("bad list: %ld %d\n", result, errno);
    signal(SIGUSR2, SIG_IGN);
    spawn_all(argv[0]);
    share_memory();
    fork_beside_thread(argv[0]);
    static pthread_t first, last;
    first = pthread_self();
    pthread_create(&last, NULL, exit_last, &first);
    pthread_exit(NULL);
}
