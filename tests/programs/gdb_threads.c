/* Two errors in two threads, with something for each of gdb's commands to find. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct session {
    int id, never_set;
    char name[8];
};

struct session *g_session, *g_stale;
int g_counter, g_pipe[2];
__thread int t_own = 1;
static pthread_barrier_t barrier;

int add(int a, int b)
{
    return a + b;
}

double scale(double x)
{
    return 2 * x;
}

static void *sleeper(void *unused)
{
    char byte;
    t_own = 22;
    pthread_setname_np(pthread_self(), "sleeper<&>");
    pthread_barrier_wait(&barrier);
    printf("sleeper read %zd\n", read(g_pipe[0], &byte, 1));
    return unused;
}

static void *spinner(void *is_over)
{
    pthread_barrier_wait(&barrier);
    while (!*(volatile int *)is_over)
        continue;
    return NULL;
}

static void *namer(void *name)
{
    t_own = 33;
    strcpy(g_session->name, name); /* second error */
    return NULL;
}

static int peek(const struct session *session, int bias)
{
    return session->id + bias; /* first error */
}

static void lose(void)
{
    memset(malloc(100), 0, 100);
}

static void count(void)
{
    for (int i = 0; i < 100; i++)
        g_counter = add(g_counter, i); /* counting */
}

int main(void)
{
    pthread_t threads[3];
    int is_over = 0;
    if (pipe(g_pipe))
        return 1;
    pthread_barrier_init(&barrier, NULL, 3);
    pthread_create(&threads[0], NULL, sleeper, NULL);
    pthread_create(&threads[1], NULL, spinner, &is_over);
    lose();
    g_session = malloc(sizeof *g_session);
    g_session->id = 7;
    g_stale = calloc(1, sizeof *g_stale);
    free(g_stale);
    pthread_barrier_wait(&barrier);
    usleep(20000);
    int bias = peek(g_stale, 5);
    count(); /* after the first */
    pthread_create(&threads[2], NULL, namer, "too long");
    pthread_join(threads[2], NULL);
    is_over = 1;
    if (write(g_pipe[1], "", 1) != 1)
        return 1;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    printf("counter %d bias %d\n", g_counter, bias);
    return 3;
}
