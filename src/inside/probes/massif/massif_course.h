/* The live bytes of each site, and a bounded number of moments that are spread evenly over the run.
 * They are in private memory, so the child of a fork has its parent's past. */
#pragma once

#include "probes/massif/massif.h"

/** The account of blocks that are left out. */
#define MASSIF_NO_ACCOUNT NO_INDEX

void massif_course_start(void);

/** Only the lock of the address space may be taken under this one. */
void massif_course_lock(void);
void massif_course_unlock(void);

/** Takes the lock, and brings the time and the stacks up to date with @thread. */
void massif_course_enter(struct engine_thread *thread);
void massif_course_leave(struct engine_thread *thread);

/* The rest need the lock. */

/** As massif_course_enter, for a thread that had this @clock and @sp. */
void massif_course_catch_up(struct massif_thread *own, uint64_t clock, uint64_t sp);

/** The account for a site of the ledger, which may be 0. It may wait for dowse. */
uint32_t massif_course_account(uint32_t site);

/** Adds to the bytes of an account, and to those that the allocator needs besides. The sum of all
 *  such changes up to the next massif_course_note is one step of the time in bytes. */
void massif_course_change(uint32_t account, int64_t bytes, int64_t extra_bytes);

/** Before something shrinks: keeps this moment if it is a new peak. */
void massif_course_note_peak(void);

/** After a change: keeps this moment if one is due. */
void massif_course_note(void);

/** Puts the moments in the ledger, once. */
void massif_course_publish(void);
