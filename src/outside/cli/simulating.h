/* The options of the commands that simulate caches and branches. */
#pragma once

#include "capture/run/run.h"
#include "cli/options.h"

/** What the user has asked for. A cache that is zeroed is left to this processor. */
struct simulation_request {
    bool caches, branches, by_site;
    struct cache_shape shapes[CACHE_LEVEL_COUNT];
};

/** A `take` for NAME=BYTES,WAYS,LINE, into a struct simulation_request. */
void simulating_take_cache(void *request, struct cli_value value);

/** The same for Valgrind's --I1, --D1, --LL and --L2, whose names say which cache is meant. */
void simulating_take_valgrind_cache(void *request, struct cli_value value);

/** Gives @options the simulation and its probe, if anything is to be simulated. */
void simulating_settle(const struct simulation_request *request, struct run_options *options);

/** The rows of a table for the flags that Cachegrind and Callgrind share. */
#define SIMULATING_VALGRIND_FLAGS(request)                                                        \
    {"--cache-sim=yes", "Simulate the caches", .yes_or_no = &(request)->caches},                  \
        {"--branch-sim=yes", "Simulate the branch predictor", .yes_or_no = &(request)->branches}, \
        SIMULATING_CACHE_FLAG(request, "--I1", "The first-level instruction cache"),              \
        SIMULATING_CACHE_FLAG(request, "--D1", "The first-level data cache"),                     \
        SIMULATING_CACHE_FLAG(request, "--LL", "The last-level cache"),                           \
        SIMULATING_CACHE_FLAG(request, "--L2", "The same")

#define SIMULATING_CACHE_FLAG(request, name, help)                                               \
    {                                                                                            \
        name "=BYTES,WAYS,LINE", help, .take = simulating_take_valgrind_cache, .into = (request) \
    }
