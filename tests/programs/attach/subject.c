/* A process to attach to. It obeys each letter of its input, and answers "ready". Before the first
 * answer it loses 10 blocks of 1,000 bytes, and makes one that `shelf` holds. An argument confines
 * it first. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

struct item {
    struct item *next;
    char text[192];
};

struct item **shelf;
void *volatile sink;

APART static void wipe_stack(void)
{
    volatile char dead[8192];
    for (size_t i = 0; i < sizeof dead; i++)
        dead[i] = 0;
}

APART static void lose(int count, size_t bytes)
{
    while (count--)
        sink = calloc(1, bytes);
    sink = NULL;
}

APART static void lose_large(void)
{
    for (int i = 0; i < 3; i++)
        sink = malloc(1000000);
    sink = NULL;
}

APART static void *grow(void *count)
{
    for (long i = 0; i < (long)count; i++) {
        struct item *item = malloc(sizeof *item);
        item->next = *shelf;
        *shelf = item;
    }
    return NULL;
}

/* 9 blocks, of 1,024 bytes in all. None stays. */
APART static void use_each_function(void)
{
    void *blocks[7] = {malloc(1),
                       calloc(2, 1),
                       realloc(NULL, 4),
                       aligned_alloc(64, 64),
                       reallocarray(NULL, 4, 4),
                       strdup("1234567")};
    blocks[0] = realloc(blocks[0], 512);
    if (posix_memalign(&blocks[6], 128, 128) != 0)
        abort();
    free(sink = malloc(289));
    for (int i = 0; i < 7; i++)
        free(sink = blocks[i]);
}

static void filter(int call, unsigned action)
{
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, action),
                                 BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}))
        abort();
}

static void *doze(void *how)
{
    if (how)
        filter(SYS_tkill, SECCOMP_RET_TRAP);
    for (;;)
        nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
}

static void *wait_for_nothing(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    abort();
    return unused;
}

static void confine(const char *how)
{
    pthread_t thread;
    if (strcmp(how, "strict") == 0) {
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    } else if (strcmp(how, "waiting") == 0) {
        pthread_create(&thread, NULL, wait_for_nothing, NULL);
        usleep(50000);
    } else if (strcmp(how, "private") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
    } else if (strcmp(how, "one-thread") == 0) {
        pthread_create(&thread, NULL, doze, "filtered");
        usleep(50000);
    } else if (strcmp(how, "refusing") == 0) {
        filter(SYS_socketpair, SECCOMP_RET_ERRNO | EPERM);
    } else {
        filter(strcmp(how, "deadly") == 0 ? SYS_socketpair : SYS_mincore, SECCOMP_RET_KILL_PROCESS);
        filter(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS);
        pthread_create(&thread, NULL, doze, NULL);
    }
}

static void obey(char order)
{
    pthread_t thread;
    if (order == 'g')
        grow((void *)1000);
    if (order == 'l')
        lose(5, 300);
    if (order == 'L')
        lose_large();
    if (order == 'e')
        use_each_function();
    if (order == 't' && pthread_create(&thread, NULL, grow, (void *)10) == 0)
        pthread_join(thread, NULL);
    if (order == 'p')
        sink = ((void *(*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugin_work"))();
    if (order == 'f' && fork() > 0)
        for (;;)
            pause();
    if (order == 'x')
        execlp("cat", "cat", NULL);
    if (order == 'q')
        exit(7);
    wipe_stack();
}

int main(int argc, char **argv)
{
    shelf = calloc(1, 72);
    lose(10, 1000);
    wipe_stack();
    if (argc > 1)
        confine(argv[1]);
    for (char order; write(1, "ready\n", 6) == 6 && read(0, &order, 1) == 1;)
        obey(order);
    if (argc > 1 && strcmp(argv[1], "strict") == 0)
        syscall(SYS_exit, 0);
    return 0;
}
