/* The probe of `dowse check`. docs/check.md says how it works. */
#pragma once

#include "probes/bounds/state.h"
#include "probes/check/quarantine.h"
#include "probes/heap/heap.h"
#include "probes/undefined/state.h"

enum {
    CHECK_MASKED_BYTES_MAX = 32
};

struct fault_place {
    uint64_t rip, sp;
};

struct check_thread {
    struct heap_thread heap;
    struct quarantine_door door;
    int64_t muted;                    /* by a client request, while it is not 0 */
    struct fault_place handled_fault; /* the last that was reported */
    bool has_told_size;               /* the routine that it is in has a negative one */
    /* The shadow bits of an access, by its size and its address modulo 8. */
    uint64_t masks[CHECK_MASKED_BYTES_MAX + 1][8];
    struct undefined_thread undefined;
    struct bounds_thread bounds;
};

static inline struct check_thread *check_thread(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

extern struct check_options check_options;
extern const struct probe check_probe;

/** Makes @options the process's. A client request may change a few of them while it runs. */
void check_take_options(const struct check_options *options);
