/* A server with several ways of life. Usage: snapshot_server MODE. All but "peak" print "ready",
 * and end at the end of their input. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "support.h"

struct entry {
    struct entry *next;
    char data[];
};

struct entry *g_entries;
void *g_table[100], *g_pair[2];
__thread void *t_scratch;
static atomic_int is_ending;
static pthread_barrier_t started;

static void add_entries(int count, size_t size)
{
    while (count--) {
        struct entry *entry = calloc(1, size);
        entry->next = g_entries;
        g_entries = entry;
    }
}

static void drop_entries(int count)
{
    for (struct entry *entry; count-- && (entry = g_entries); free(entry))
        g_entries = entry->next;
}

/* "+" adds 100 entries, larger each time, "-" drops the newest 30, and "!" aborts. */
static void serve(void)
{
    size_t size = 1000;
    for (char command; write(1, "ready\n", 6) == 6 && read(0, &command, 1) == 1;) {
        if (command == '+')
            add_entries(100, size += 160);
        if (command == '-')
            drop_entries(30);
        if (command == '!')
            abort();
    }
}

static void *serve_and_exit(void *unused)
{
    serve();
    exit(unused != NULL);
}

/* Each thread keeps 64 blocks, or 63 while it replaces one, and checks what it wrote to them. */
static void *churn(void *argument)
{
    uint64_t state = (uintptr_t)argument, *blocks[64] = {0};
    for (long step = 0; !is_ending; step++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        uint64_t **slot = &blocks[step % 64];
        if (*slot && **slot != (uintptr_t)slot)
            abort();
        free(*slot);
        *slot = malloc(8 + (state >> 33) % 3000);
        **slot = (uintptr_t)slot;
        if (step == 64)
            pthread_barrier_wait(&started);
    }
    return NULL;
}

static void run_churn(void)
{
    pthread_t threads[3];
    pthread_barrier_init(&started, NULL, 4);
    for (uintptr_t i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, churn, (void *)(i + 1));
    pthread_barrier_wait(&started);
    serve();
    is_ending = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void *await_signal(void *unused)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigwaitinfo(&set, NULL);
    _exit(errno == EINTR && !unused ? 3 : 4);
}

/* Fails if either wait is cut short. */
static void run_waits(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, await_signal, NULL);
    int poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    add_entries(1, 100);
    if (write(1, "ready\n", 6) != 6 || epoll_wait(poller, &event, 1, -1) != 1)
        _exit(3);
}

static void *hold_in_frame(void *unused)
{
    pthread_setname_np(pthread_self(), "keeper");
    void *volatile mine = calloc(1, 2008);
    scrub();
    pthread_barrier_wait(&started);
    while (mine)
        pause();
    return unused;
}

static void *hold_in_register(void *unused)
{
    pthread_setname_np(pthread_self(), "sleeper");
    volatile uintptr_t hidden = ~(uintptr_t)calloc(1, 2024);
    pthread_barrier_wait(&started);
    scrub();
    __asm__ volatile("mov %0, %%r13; not %%r13; 1: mov $34, %%eax; syscall; jmp 1b"
                     :
                     : "m"(hidden));
    return unused;
}

/* One block for each kind of root, told apart by its size. */
static void hold_in_every_way(void)
{
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 3);
    pthread_create(&thread, NULL, hold_in_frame, NULL);
    pthread_create(&thread, NULL, hold_in_register, NULL);
    pthread_barrier_wait(&started);
    t_scratch = calloc(1, 2040);
    g_pair[1] = strcpy(calloc(1, 2056), "a secret word");
    for (int i = 0; i < 100; i++)
        g_table[i] = calloc(1, 2072);
    void **page = mmap(NULL, 3 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(page + 512, 4096, PROT_READ | PROT_WRITE);
    page[519] = calloc(1, 2088);
    char *sparse = mmap(NULL, 1L << 30, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (long i = 0; i < 700; i++)
        *(void **)(sparse + i * (1 << 20)) = calloc(1, 2120);
    KEEP(calloc(1, 2104)); /* lost */
    usleep(20000);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "grow";
    pthread_t thread;
    if (strcmp(mode, "churn") == 0) {
        run_churn();
    } else if (strcmp(mode, "waits") == 0) {
        run_waits();
    } else if (strcmp(mode, "headless") == 0) {
        pthread_create(&thread, NULL, serve_and_exit, NULL);
        pthread_exit(NULL);
    } else if (strcmp(mode, "peak") == 0) {
        add_entries(2000, 1000);
        drop_entries(1990);
    } else {
        if (strcmp(mode, "roots") == 0)
            hold_in_every_way();
        scrub();
        serve();
    }
    return 0;
}
