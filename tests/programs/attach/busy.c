/* Its threads allocate, fork, load a plugin, start threads, take signals and wait in the kernel,
 * until its input ends. Each checks its own work, and then it prints one line. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

static atomic_bool is_over;
static atomic_long signals_taken;

static void *allocate_some(void *seed)
{
    unsigned state = (unsigned)(long)seed;
    unsigned char *blocks[64] = {0};
    size_t sizes[64] = {0};
    for (int i = 0; i < 400; i++) {
        unsigned at = rand_r(&state) % 64, size = 1 + rand_r(&state) % (i % 100 ? 600 : 200000);
        REQUIRE(!sizes[at] || (blocks[at][0] == at && blocks[at][sizes[at] - 1] == at));
        if (i % 3) {
            free(blocks[at]);
            blocks[at] = i % 2 ? malloc(size) : calloc(size, 1);
        } else {
            blocks[at] = realloc(blocks[at], size);
            REQUIRE(!sizes[at] || blocks[at][0] == at);
        }
        blocks[at][0] = blocks[at][(sizes[at] = size) - 1] = at;
    }
    for (int at = 0; at < 64; at++)
        free(blocks[at]);
    return NULL;
}

static void allocate(void)
{
    static atomic_long seed;
    allocate_some((void *)++seed);
}

static void fork_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit((allocate(), 42));
    REQUIRE(waitpid(child, &status, 0) == child && status == 42 << 8);
}

static void load_plugin(void)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    REQUIRE(plugin);
    free(((void *(*)(void))dlsym(plugin, "plugin_work"))());
    REQUIRE(dlclose(plugin) == 0);
}

static void start_thread(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, allocate_some, NULL) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

static void wait_in_kernel(void)
{
    static int set;
    set = set ?: epoll_create1(0);
    /* Any stop breaks this call, and only a dowse that lives on can mend that. */
    REQUIRE(epoll_wait(set, &(struct epoll_event){0}, 1, 3) == 0 || errno == EINTR);
    REQUIRE(poll(NULL, 0, 3) == 0);
}

/* Each signal that is queued must come once. */
static pthread_t takers[2];
static long signals_sent;

static void take_signal(int number)
{
    (void)number;
    signals_taken++;
}

static void send_signal(void)
{
    signals_sent += pthread_sigqueue(takers[signals_sent % 2], SIGRTMIN, (union sigval){0}) == 0;
}

static void *repeat(void *work)
{
    while (!is_over) {
        ((void (*)(void))work)();
        /* A test must leave the processor to dowse too. */
        int result = usleep(work == fork_child ? 4000 : 1000);
        REQUIRE(result == 0 || work == allocate);
    }
    while (work == allocate && is_over && signals_taken != signals_sent)
        usleep(1000);
    return NULL;
}

int main(void)
{
    void (*works[])(void) = {send_signal, fork_child, load_plugin, start_thread, wait_in_kernel};
    pthread_t threads[5];
    signal(SIGRTMIN, take_signal);
    for (int i = 0; i < 2; i++)
        pthread_create(&takers[i], NULL, repeat, allocate);
    for (int i = 0; i < 5; i++)
        pthread_create(&threads[i], NULL, repeat, works[i]);
    puts("ready");
    fflush(stdout);
    char letter;
    REQUIRE(read(0, &letter, 1) == 0);
    pthread_cancel(threads[0]);
    pthread_join(threads[0], NULL);
    is_over = 1;
    for (int i = 1; i < 5; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(takers[i], NULL);
    puts("all is well");
    return 0;
}
