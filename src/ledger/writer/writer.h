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
    uint64_t file_bytes;
    /* Private copies, which a forked child can rely on while its parent goes on. */
    uint64_t offsets[LEDGER_ARRAY_COUNT];
    uint32_t capacities[LEDGER_ARRAY_COUNT];
    _Atomic uint32_t claimed[LEDGER_ARRAY_COUNT];
    char folder[LEDGER_PATH_BYTES];
};

/** Makes a ledger in the run's @folder. The caller completes the header and calls
 *  ledger_writer_publish. False if there is no run to report to, or no room. */
bool ledger_writer_open(struct ledger_writer *writer, const char *folder);

/** In a forked child: puts a copy of the parent's ledger at the same address, with every counter
 *  at zero. It is yet to be published. After a failure the ledger must not be touched. */
bool ledger_writer_reopen(struct ledger_writer *writer);

static inline void *ledger_writer_item(const struct ledger_writer *writer, enum ledger_array array,
                                       uint32_t index)
{
    return (char *)writer->header + writer->offsets[array] + index * ledger_item_bytes(array);
}

void ledger_writer_publish(struct ledger_writer *writer);

/** Tells dowse that one @more ledger, or else one fewer, is about to appear, so that it does not
 *  leave just before. */
void ledger_writer_expect(const struct ledger_writer *writer, bool more);

/** Where Yama restricts ptrace to ancestors, lets dowse in though this process is a daemon. */
void ledger_writer_admit_dowse(const struct ledger_writer *writer);

/** The first of @count new items, or 0 if there is no room, which also stops the recording. */
uint32_t ledger_writer_claim(struct ledger_writer *writer, enum ledger_array array, uint32_t count);

/** Ends the recording for want of room, and leaves the ledger as it is for dowse to read. */
void ledger_writer_stop(struct ledger_writer *writer, int error_number);

/** Asks dowse for its attention. */
void ledger_writer_ring(const struct ledger_writer *writer);

/** Waits while *@word is @value, unless dowse is gone. */
void ledger_writer_wait(const struct ledger_writer *writer, _Atomic uint32_t *word, uint32_t value);

/** Writes "FOLDER/PREFIXNUMBER". */
void ledger_writer_path(const struct ledger_writer *writer, const char *prefix, uint32_t number,
                        char out[LEDGER_PATH_BYTES]);

/** For a thread that finds LEDGER_RISEN on its way into the tracker. */
void ledger_writer_await_snapshot(const struct ledger_writer *writer);
