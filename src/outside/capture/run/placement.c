/* Where a process runs: its host, and its rank in an MPI job. */
#include "capture/run/watched.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/files.h"

static const char *find_variable(const struct buffer *environment, const char *name)
{
    struct cursor in = cursor_over(environment->items, environment->count);
    for (const char *entry; (entry = cursor_string(&in));)
        if (value_if_named(entry, name))
            return value_if_named(entry, name);
    return NULL;
}

char *placement_read_rank(pid_t pid)
{
    /* Slurm's is last: under its batch script, mpirun's ranks inherit the script's own. */
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                        "MV2_COMM_WORLD_RANK", "SLURM_PROCID"};
    SCOPED(buffer_deinit) struct buffer environment = files_text("/proc/%d/environ", pid);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        /* A process that is gone already had dowse's own, unless it changed them. */
        const char *rank =
            environment.count ? find_variable(&environment, names[i]) : getenv(names[i]);
        if (rank && *rank && !rank[strspn(rank, "0123456789")])
            return memory_string(rank);
    }
    return NULL;
}

void placement_describe(struct recording *recording, const char *rank)
{
    struct utsname machine;
    uname(&machine);
    recording->process.placement = (struct placement){
        strings_intern(&recording->strings, rank),
        strings_intern(&recording->strings, machine.nodename),
    };
}
