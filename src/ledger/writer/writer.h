/* Makes and grows the ledger of this process. It keeps no descriptor open, takes no lock and uses
 * no state of libc's. */
#pragma once

#include "ledger/layout/layout.h"

enum {
    LEDGER_PATH_BYTES = 256
};

struct ledger_writer {
    struct ledger_header *header;
    struct ledger_site *sites;
    struct ledger_node *nodes;
    struct ledger_thread *threads;
    struct ledger_module *modules;
    struct ledger_control *control;
    uint32_t number; /* in the name of its file; 0 until it is published */
    uint32_t unpublished_number;
    uint64_t file_bytes;
    /* Private copies, which a forked child can rely on while its parent goes on. */
    uint64_t offsets[LEDGER_ARRAY_COUNT];
    uint32_t capacities[LEDGER_ARRAY_COUNT];
    _Atomic uint32_t claimed[LEDGER_ARRAY_COUNT];
    _Atomic uint64_t mapped_bytes[LEDGER_ARRAY_COUNT]; /* under a tight limit */
    char folder[LEDGER_PATH_BYTES];
};

/** Finds the control file by @setting, the value of DOWSE_RUN. False if there is no run to report
 * to. */
bool ledger_writer_join(struct ledger_writer *writer, const char *setting);

/* These three return minus the error number if they fail. */

/** Makes a sparse file in the run's folder, and returns a descriptor. Its name is @prefix and
 *  *@number. */
long ledger_writer_create_file(const struct ledger_writer *writer, const char *prefix,
                               uint64_t bytes, uint32_t *number);

/** Makes a ledger. The caller completes the header and calls ledger_writer_publish. */
long ledger_writer_open(struct ledger_writer *writer, enum ledger_probe probe);

/** In a forked child: puts a copy of the parent's stacks at the same address, with every counter
 *  at zero. It is yet to be published. After a failure the ledger must not be touched. */
long ledger_writer_reopen(struct ledger_writer *writer);

static inline void *ledger_writer_item(const struct ledger_writer *writer, enum ledger_array array,
                                       uint32_t index)
{
    return (char *)writer->header + writer->offsets[array] + index * ledger_item_bytes(array);
}

void ledger_writer_publish(struct ledger_writer *writer);

/** The first of @count new items, or 0 if there is no room, which also stops the recording. */
uint32_t ledger_writer_claim(struct ledger_writer *writer, enum ledger_array array, uint32_t count);

/** Ends the recording for want of room, and leaves the ledger as it is for dowse to read. */
void ledger_writer_stop(struct ledger_writer *writer, int error_number);

/** The soft limit on a resource, which a sparse file counts against with its whole length. */
uint64_t ledger_writer_limit(int resource);
