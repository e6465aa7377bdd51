/* The engine's executable: picks the probe that its first argument names. */
#include <string.h>

#include "engine/engine.h"
#include "ledger/layout/command.h"
#include "probes/calls/calls.h"
#include "probes/check/check.h"
#include "probes/massif/massif.h"
#include "probes/run/run.h"
#include "probes/simulation/simulation.h"
#include "probes/usage/usage.h"

/* Translation alone, to test and to time the engine. */
static const struct probe no_probe;

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        const struct probe *probe;
    } probes[] = {
        {"calls", &calls_probe},        {"check", &check_probe},
        {"massif", &massif_probe},      {"simulation", simulation_probe()},
        {"usage", &usage_probe},        {"none", &no_probe},
        {ENGINE_RUN_PROBE, &run_probe},
    };
    for (size_t i = 0; argc > ENGINE_ARGUMENT_PROBE && i < ARRAY_COUNT(probes); i++)
        if (strcmp(argv[ENGINE_ARGUMENT_PROBE], probes[i].name) == 0)
            engine_run(probes[i].probe, argc, argv);
    engine_run(&no_probe, 0, argv);
}
