/* For a small process that is read again and again, whose system calls would cost far more than its
 * bytes: what was read the last time is fetched afresh in one call, and serves the same reads. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "base/vector.h"

struct planned_read {
    struct range range;
    size_t offset; /* in the plan's bytes */
    bool is_fetched;
};

DEFINE_VECTOR(planned_read_vector, struct planned_read)

/** A zeroed one is empty. */
struct read_plan {
    struct planned_read_vector reads; /* by address */
    uint8_t *bytes;
    size_t capacity;
    struct range_vector asked; /* since the last fetch */
    pthread_mutex_t asked_lock;
};

/** Plans what has been asked for since the last time, and fetches it from process @pid. That must
 *  stay at rest for as long as read_plan_serve is called. */
void read_plan_fetch(struct read_plan *plan, pid_t pid);

/** Copies @range if it was fetched, and notes it for the next time. Thread-safe. */
bool read_plan_serve(struct read_plan *plan, struct range range, void *out);

void read_plan_deinit(struct read_plan *plan);
