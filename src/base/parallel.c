#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    MOST_THREADS = 8,
    RUN_NUMBERS = 1 << 14
};

struct jobs {
    void (*job)(void *context, size_t index);
    void *context;
    size_t count;
    _Atomic size_t next;
};

static void *work(void *argument)
{
    struct jobs *jobs = argument;
    for (size_t index; (index = atomic_fetch_add(&jobs->next, 1)) < jobs->count;)
        jobs->job(jobs->context, index);
    return NULL;
}

void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context)
{
    struct jobs jobs = {.job = job, .context = context, .count = count};
    cpu_set_t cores;
    size_t wanted = sched_getaffinity(0, sizeof cores, &cores) ? MOST_THREADS : CPU_COUNT(&cores);
    wanted = min_u64(min_u64(wanted, MOST_THREADS), count);
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, work, &jobs) == 0)
        started++;
    work(&jobs);
    while (started)
        pthread_join(threads[--started], NULL);
}

struct runs {
    void (*job)(void *context, struct range numbers);
    void *context;
    size_t count;
};

static void do_run(void *argument, size_t index)
{
    const struct runs *runs = argument;
    size_t start = index * RUN_NUMBERS;
    runs->job(runs->context, (struct range){start, min_u64(start + RUN_NUMBERS, runs->count)});
}

void parallel_ranges(size_t count, void (*job)(void *context, struct range numbers), void *context)
{
    struct runs runs = {job, context, count};
    parallel_for((count + RUN_NUMBERS - 1) / RUN_NUMBERS, do_run, &runs);
}
