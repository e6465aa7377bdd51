/* Has the kernel and the engine write into an arena. The probe of tests/probes/writes.c marks the
 * bytes that it is told of. Each case prints how many those were, and how many others changed. */
#include <arpa/inet.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    BYTES = 8 * PAGE
};

static char *arena, before[BYTES], marks[BYTES];

__attribute__((noipa)) long mark_written(char *start, long bytes, char *map, const void *address)
{
    return 0;
}

static void begin(void)
{
    memcpy(before, arena, BYTES);
    memset(marks, 0, BYTES);
}

static void end(const char *name)
{
    int told = 0, untold = 0;
    for (int i = 0; i < BYTES; i++) {
        told += marks[i];
        untold += !marks[i] && arena[i] != before[i];
    }
    printf("%s: %d told, %d untold\n", name, told, untold);
    memset(arena, 0xa5, BYTES);
}

#define CASE(name, action) (begin(), action, end(name))

static void ignore(int number)
{
}

static void try_files(void)
{
    int ends[2];
    pipe(ends);
    write(ends[1], "0123456789abcdefghij", 20);
    CASE("readv", readv(ends[0], (struct iovec[]){{arena, 3}, {arena + 9, 4}}, 2));
    *(struct pollfd *)arena = (struct pollfd){ends[0], POLLIN, -1};
    CASE("poll", poll((struct pollfd *)arena, 1, 0));
    FD_CLR(0, (fd_set *)arena), FD_CLR(2, (fd_set *)arena);
    CASE("select", select(3, (fd_set *)arena, NULL, NULL, &(struct timeval){0}));
    CASE("short read", read(ends[0], arena, 100));
    CASE("failed read", read(-1, arena, 100));
    CASE("fstat", fstat(ends[0], (struct stat *)arena));
    CASE("own link", readlink("/proc/self/exe", arena, 5));
}

static void try_sockets(void)
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    bind(ends[1], &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)); /* a name of eight bytes */
    *(socklen_t *)arena = 3;
    CASE("cut name", getsockname(ends[1], (struct sockaddr *)(arena + 8), (socklen_t *)arena));
    write(ends[1], "hello", 5);
    *(struct msghdr *)arena =
        (struct msghdr){arena + 100, 3, &(struct iovec){arena + 200, 50}, 1, .msg_flags = -1};
    CASE("recvmsg", recvmsg(ends[0], (struct msghdr *)arena, 0));
}

static void try_waits(void)
{
    CASE("whole sleep", syscall(SYS_nanosleep, &(struct timespec){0, 1}, arena));
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    CASE("broken sleep", nanosleep(&(struct timespec){100}, (struct timespec *)arena));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    pid_t child;
    CASE("clone",
         child = syscall(SYS_clone, SIGCHLD | CLONE_PARENT_SETTID, 0, arena, 0, 0) ?: pause());
    CASE("no child yet", waitpid(child, (int *)arena, WNOHANG));
    kill(child, SIGKILL);
    CASE("child", waitpid(child, (int *)arena, 0));
}

static void try_signals(void)
{
    CASE("mask", sigprocmask(SIG_BLOCK, NULL, (sigset_t *)arena));
    CASE("gs", syscall(SYS_arch_prctl, 0x1004, arena));
    sigaltstack(&(stack_t){arena, 0, BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){ignore, .sa_flags = SA_ONSTACK}, NULL);
    CASE("signal", raise(SIGUSR1));
}

static void try_mappings(void)
{
    const int rights = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    CASE("mmap", mmap(arena + PAGE, 1, rights, flags | MAP_FIXED, -1, 0));
    CASE("madvise", madvise(arena, PAGE + 1, MADV_DONTNEED));
    char *other = mmap(NULL, PAGE, rights, flags, -1, 0);
    CASE("moved", mremap(other, PAGE, 3 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, arena));
    CASE("grown", (munmap(arena + PAGE, PAGE), mremap(arena, PAGE, 2 * PAGE, 0)));
    sbrk(-(long)sbrk(0) & (PAGE - 1));
    arena = memset(sbrk(BYTES), 0xa5, BYTES);
    mark_written(arena, BYTES, marks, NULL);
    CASE("brk", (sbrk(-PAGE - 1), sbrk(PAGE + 1)));
}

int main(int argc, char **argv, char **environment)
{
    arena = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(arena, 0xa5, BYTES);
    const void *places[] = {argv, argv[0], environment[0], (void *)getauxval(AT_RANDOM), &argc};
    printf("first stack:");
    for (int i = 0; i < 5; i++)
        printf(" %ld", mark_written(arena, BYTES, marks, places[i]));
    printf("\n");
    try_files();
    try_sockets();
    try_waits();
    try_signals();
    try_mappings();
}
