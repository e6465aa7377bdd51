#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    RUN_NUMBERS = 1 << 14,
    LIMIT_PER_THREAD_BYTES = 1 << 30,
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

/* How many cores this process may run on. No more jobs than that run at once. */
static size_t thread_count(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return CPU_COUNT(&cores);
    return sysconf(_SC_NPROCESSORS_ONLN); /* The machine has more cores than the set has bits. */
}

/* Each has a stack, and glibc reserves up to 128 MB of addresses for its arena. */
static size_t affordable_threads(void)
{
    struct rlimit addresses, data;
    if (getrlimit(RLIMIT_AS, &addresses) != 0 || getrlimit(RLIMIT_DATA, &data) != 0)
        return 1;
    return 1 + min_u64(addresses.rlim_cur, data.rlim_cur) / LIMIT_PER_THREAD_BYTES;
}

void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context)
{
    struct jobs jobs = {.job = job, .context = context, .count = count};
    size_t wanted =
        count < 2 ? count : min_u64(min_u64(thread_count(), affordable_threads()), count);
    AUTO(free) pthread_t *threads = NEW_ARRAY(pthread_t, wanted);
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
