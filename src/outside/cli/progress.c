/* A line on the terminal that says what long work is at. Short work shows nothing, and so does any
 * work whose standard error is no terminal. For the main thread only. */
#include "cli/cli.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    QUIET_US = 300000,
    STEP_US = 100000,
};

static const char *_Atomic current_work;
static pthread_t painter;
static sem_t finished;

static void *paint(void *unused)
{
    uint64_t start_us = clock_us(CLOCK_MONOTONIC), shown_us = QUIET_US;
    for (;; shown_us += STEP_US) {
        uint64_t wake_us = start_us + shown_us;
        struct timespec wake = {(time_t)(wake_us / 1000000), (long)(wake_us % 1000000 * 1000)};
        if (sem_clockwait(&finished, CLOCK_MONOTONIC, &wake) == 0)
            break;
        fprintf(stderr, "\r\033[K%s... %.1f s", current_work, (double)shown_us / 1e6);
    }
    if (shown_us > QUIET_US)
        fputs("\r\033[K", stderr);
    fflush(stderr);
    return unused;
}

void progress_stage(const char *work)
{
    bool is_painting = current_work;
    if (!is_painting && !isatty(STDERR_FILENO))
        return;
    current_work = work;
    if (!is_painting &&
        (sem_init(&finished, 0, 0) != 0 || pthread_create(&painter, NULL, paint, NULL) != 0))
        current_work = NULL;
}

void progress_end(void)
{
    if (!current_work)
        return;
    sem_post(&finished);
    pthread_join(painter, NULL);
    sem_destroy(&finished);
    current_work = NULL;
}
