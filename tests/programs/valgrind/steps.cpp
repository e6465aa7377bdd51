// Does the steps that its arguments name, each of which some flag of Valgrind's bears on.
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static char **next_word;
volatile long sink;
void *volatile kept[4];
char table[16];

static unsigned char *block_of(size_t bytes)
{
    return (unsigned char *)malloc(bytes);
}

static void fills()
{
    unsigned char *block = block_of(40), *zeros = (unsigned char *)calloc(1, 8);
    block[0] = 1;
    unsigned char *larger = (unsigned char *)realloc(block, 300000);
    printf("%x %x %x %x\n", larger[0], larger[39], larger[299999], zeros[7]);
    free(larger);
    free(zeros);
    printf("%x\n", zeros[3]);
}

static void aligned()
{
    uintptr_t bits = 0;
    for (int bytes = 1; bytes < 100; bytes += 9)
        bits |= (uintptr_t)malloc(bytes) | (uintptr_t) new char[bytes] |
                (uintptr_t)realloc(calloc(bytes, 1), 3 * bytes);
    printf("aligned %d\n", bits % 256 == 0);
}

static void zero()
{
    void *block = realloc(malloc(8), 0);
    printf("realloc gave %s\n", block ? "a block" : "NULL");
    free(block);
}

static void mismatch()
{
    free(new int[2]);
}

static void partial()
{
    long *block = (long *)calloc(1, 5);
    sink = *block;
    free(block);
}

static void forbidden()
{
    char *page = (char *)mmap((void *)0x20000000, 8192, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    VALGRIND_MAKE_MEM_NOACCESS(page, 8192);
    page[4095] = 1;
    page[4096] = 1;
}

static long *dead_local()
{
    long locals[80] = {0}, *volatile first = locals;
    sink = getpid();
    return first;
}

static void below()
{
    sink = *dead_local();
}

static void deep()
{
    volatile char room[20 << 20];
    for (long i = sizeof room - 1; i >= 0; i -= 4096)
        room[i] = 7;
    rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    printf("%d under a limit of %lu\n", room[sizeof room - 1], limit.rlim_cur);
}

static void spacing()
{
    unsigned char *first = block_of(8), *second = block_of(8);
    printf("apart %d\n", labs(second - first) > 400);
    free(first);
    free(second);
    bool is_reused = false;
    for (int i = 0; i < 5000; i++) {
        unsigned char *again = block_of(8);
        is_reused |= again == first || again == second;
        free(again);
    }
    printf("reused %d\n", is_reused);
}

static void undefined()
{
    int *block = new int;
    if (*block)
        sink++;
    delete block;
}

static void overflow()
{
    unsigned char *block = block_of(4);
    for (int i = 0; i < 3; i++)
        block[4] = 1;
    free(block);
}

static inline __attribute__((always_inline)) void inlined(int *block)
{
    sink = *block;
}

namespace space
{
void pong(int depth);

void ping(int depth)
{
    if (depth) {
        pong(depth - 1);
        return;
    }
    int *block = (int *)calloc(1, 4);
    free(block);
    inlined(block);
}

void pong(int depth)
{
    ping(depth);
}
} // namespace space

static void recursion()
{
    space::ping(100);
}

static void buffers()
{
    int fd = open("/dev/null", O_WRONLY);
    unsigned char *block = block_of(8), local[8];
    block[0] = 1;
    sink = write(fd, block, 8);
    sink = write(fd, local, 8);
    table[2] = block[1];
    sink = write(fd, table, 8);
    free(block);
    sink = write(fd, block, 8);
    close(fd);
    free(table + 1);
    free(local);
}

static void lose_list(size_t bytes)
{
    void **head = (void **)block_of(bytes);
    *head = calloc(1, 100);
    *(void **)*head = calloc(1, 1000);
}

static void leaks()
{
    lose_list(16);
    lose_list(32);
    kept[0] = block_of(50) + 3;
    kept[1] = block_of(60);
    long *counted = (long *)malloc(88);
    *counted = 10;
    kept[2] = counted + 1;
    printf("%s\n", "a buffer of the C library's");
}

static void descriptors()
{
    int file = open("/dev/null", O_RDONLY), ends[2];
    sink = pipe(ends);
    dup2(file, 40);
    dup3(ends[0], 41, 0);
    epoll_create1(0);
    socket(AF_UNIX, SOCK_STREAM, 0);
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    sink = bind(socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&address, sizeof address);
    close(ends[1]);
    close(ends[1]);
    close(file);
    close(file);
    sink = read(file, table, 1);
    sink = write(70, "", 1);
    close(-1);
    close(71);
    fcntl(72, F_GETFD);
}

static void passed()
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    union {
        cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } rights = {.room = ""};
    rights.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    iovec part = {table, 1};
    msghdr message = {NULL, 0, &part, 1, &rights, sizeof rights, 0};
    sendmsg(ends[0], &message, 0);
    recvmsg(ends[1], &message, 0);
    syscall(SYS_close_range, ends[0], ends[1], 0);
}

/* The child does the steps up to "end", and the parent those after it. */
static void forks()
{
    fflush(stdout);
    if (fork() == 0)
        return;
    while (strcmp(*next_word++, "end") != 0)
        ;
    int status;
    wait(&status);
    printf("child %d %d\n", WEXITSTATUS(status), WTERMSIG(status));
}

static void end()
{
    exit(0);
}

static void fails()
{
    exit(1);
}

static void execs()
{
    fflush(stdout);
    execv(*next_word, next_word);
}

static void crash()
{
    *(volatile int *)8 = 1;
}

static void identity()
{
    printf("%d %d %d %p\n", getpid(), getppid(), wait(NULL) == -1 && errno == ECHILD,
           (void *)overflow);
    fflush(stdout);
}

static void waits()
{
    close(3);
    sink = read(0, table, 1);
}

static void *spin(void *)
{
    for (;;)
        sink++;
}

static void spins()
{
    pthread_t thread;
    pthread_create(&thread, NULL, spin, NULL);
}

static void *overflow_and_end(void *)
{
    overflow();
    exit(0);
}

/* Two threads race to end the process. */
static void races()
{
    pthread_t thread;
    overflow();
    pthread_create(&thread, NULL, overflow_and_end, NULL);
    exit(0);
}

static void spawns()
{
    printf("shell %d\n", WEXITSTATUS(system(*next_word++)));
}

#define STEP(name)  \
    {               \
#name, name \
    }

int main(int, char **argv)
{
    static const struct {
        const char *name;
        void (*run)();
    } steps[] = {STEP(fills),     STEP(aligned),     STEP(zero),     STEP(mismatch),
                 STEP(partial),   STEP(forbidden),   STEP(below),    STEP(deep),
                 STEP(spacing),   STEP(undefined),   STEP(overflow), STEP(leaks),
                 STEP(recursion), STEP(descriptors), STEP(buffers),  STEP(passed),
                 STEP(forks),     STEP(end),         STEP(fails),    STEP(execs),
                 STEP(crash),     STEP(waits),       STEP(identity), STEP(spins),
                 STEP(races),     STEP(spawns)};
    for (next_word = argv + 1; *next_word;) {
        const char *word = *next_word++;
        for (auto &step : steps)
            if (strcmp(word, step.name) == 0)
                step.run();
    }
}
