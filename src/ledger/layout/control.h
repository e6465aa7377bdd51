/* The control file, which dowse and all the processes of one run share. It lies in the run's
 * folder, which DOWSE_RUN names. For a program that cannot reach that folder, a descriptor of the
 * file and a colon come before the name. */
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include "ledger/layout/cost_layout.h"
#include "ledger/layout/error_layout.h"
#include "ledger/layout/mailbox.h"
#include "ledger/layout/massif_layout.h"
#include "ledger/layout/usage_layout.h"

#define LEDGER_VARIABLE "DOWSE_RUN"
#define LEDGER_FOLDER_PREFIX "dowse." /* then dowse's process ID, a dot and random letters */
#define LEDGER_CONTROL_NAME "control"
#define LEDGER_MAGIC UINT64_C(0x326c2d6573776f64)

/** A kit is a folder of copies of dowse's own files, in one of these under a process's root. That
 *  of the engine also has its libraries, and its loader under the last name. */
static const char *const kit_parents[] = {"/tmp", "/."};
#define KIT_LOADER_NAME "loader"

/** What watches a process. */
enum ledger_probe {
    PROBE_TRACKER,
    PROBE_CALLS,
    PROBE_CHECK,
    PROBE_USAGE,
    PROBE_MASSIF,
    PROBE_RUN, /* the engine, in place of a tracker that cannot be loaded */
    PROBE_COUNT
};

struct ledger_control {
    uint64_t magic;
    /* dowse holds a robust mutex while it serves, so the kernel marks it if dowse dies. The second
     * is for the copy of dowse that stays behind for a daemon. */
    pthread_mutex_t serving[2];
    uint32_t dowse_pid;
    uint32_t depth_limit;
    uint32_t keep_leftovers;
    uint64_t sample_bytes;  /* or 0, to record every block */
    uint32_t watches_peak;  /* each ledger starts with a mark */
    uint32_t skips_execs;   /* only the first program is watched, and its forks */
    char valgrind_tool[16]; /* that dowse-valgrind stands in for; else empty */
    /* Programs that an exec does not follow: patterns for the path, and for any argument. Each ends
     * in a NUL, and an empty one ends the list. */
    char skipped_paths[4096], skipped_arguments[4096];
    /* The first process, where it has the ID that dowse was started with. Once the run has failed,
     * each of its execs is followed, since it could not otherwise be made to exit with the status.
     */
    uint32_t own_pid, has_failed;
    uint32_t unwatched_status; /* it exits with this if it has had no verdict, unless that is 0 */
    /* If dowse has set the limit on the stack to the first, the program is told the second. */
    uint64_t stack_bytes, stack_bytes_alone;
    struct calls_options calls;
    struct check_options check;
    struct usage_options usage;
    struct massif_options massif;

    uint64_t root_device, root_inode; /* of dowse's root folder */
    char own_file[4096];              /* the path of the tracker, or of the engine */
    char engine_file[1024];           /* if the first is the tracker's; else empty */
    char kit_name[32];

    _Atomic uint32_t file_count;
    /* Forks whose children have yet to send a letter, and the time of the last one. */
    _Atomic uint32_t expected_count;
    _Atomic uint64_t expected_us;
    _Atomic uint64_t clock_us; /* since the run began */
    struct mailbox mailbox;
    _Alignas(64) uint8_t debug_room[8192]; /* for the desk of debug_layout.h */
};

static inline bool ledger_is_served(const struct ledger_control *control)
{
    for (size_t i = 0; i < ARRAY_COUNT(control->serving); i++) {
        int word = __atomic_load_n(&control->serving[i].__data.__lock, __ATOMIC_ACQUIRE);
        if (word & FUTEX_TID_MASK && !(word & FUTEX_OWNER_DIED))
            return control->magic == LEDGER_MAGIC;
    }
    return false;
}
