/* Reads a ledger from outside, while its process runs or after it is gone. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"
#include "ledger/layout/layout.h"

struct ledger {
    char *path;
    ino_t inode;
    struct ledger_header *header; /* shared with the process, so any of it may change or be junk */
};

/** NULL if the ledger is not there yet, or not published yet. */
struct ledger *ledger_open(const char *path);
void ledger_close(struct ledger *ledger);

/** Moves the clock that the process stamps its blocks with. */
void ledger_set_clock(struct ledger *ledger, uint64_t time_us);

/** Sets the peak at which the process next waits for a snapshot, or 0 for never. */
void ledger_set_mark(struct ledger *ledger, uint64_t bytes);

/** Sets or clears LEDGER_HOLD. */
void ledger_hold(struct ledger *ledger, bool hold);

void ledger_rename_thread(struct ledger *ledger, uint32_t index, const char name[static 16]);

/** Copies module @index. False if it is not complete yet. */
bool ledger_read_module(const struct ledger *ledger, uint32_t index, struct ledger_module *out);

/** Appends the bytes that each site has live, by its number. While the process runs they are a
 *  few calls out of step with each other. */
void ledger_read_live_bytes(const struct ledger *ledger, struct u64_vector *out);

/** A copy in which all text is terminated and every index is in range. A site whose total_blocks
 *  is 0 is not in use; any other has a whole stack and counters that agree with each other. */
struct ledger_copy {
    struct ledger_header header;
    struct ledger_module *modules;
    struct ledger_thread *threads;
    struct ledger_node *nodes;
    struct ledger_site *sites;
    struct ledger_error *errors; /* one whose count is 0 is not in use */
    uint32_t counts[LEDGER_ARRAY_COUNT];
    uint64_t damaged_sites; /* dropped, because the program had overwritten them */
};

struct error *ledger_copy_create(const struct ledger *ledger, struct ledger_copy **out);

/** The same, in a time that does not grow with the ledger: of its errors only that with @number is
 *  in use, and of its sites only those that the error names may be looked at. */
struct error *ledger_copy_error(const struct ledger *ledger, uint32_t number,
                                struct ledger_copy **out);

/** The same with no error, where only the @count @sites may be looked at. */
struct error *ledger_copy_sites(const struct ledger *ledger, const uint32_t *sites, size_t count,
                                struct ledger_copy **out);

/** All of an array that the copy leaves out, unchecked. The caller frees it. */
void *ledger_read_array(const struct ledger *ledger, enum ledger_array array, uint32_t *count);

/** Whether @site, in use or not, has a whole stack and a thread. */
bool ledger_site_is_sound(const struct ledger_copy *copy, uint32_t site);

void ledger_copy_destroy(struct ledger_copy *copy);
DEFINE_CLEANUP(ledger_copy_destroy, struct ledger_copy)

/** The module of the innermost frame of a site that is in use. */
static inline uint32_t ledger_site_module(const struct ledger_copy *copy, uint32_t site)
{
    return ledger_frame_module(copy->nodes[copy->sites[site].node].frame);
}
