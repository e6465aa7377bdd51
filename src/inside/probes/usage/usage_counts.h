/* For `usage`: keeps the ledger's slots and tallies. See ledger/layout/usage_layout.h. */
#pragma once

#include "probes/heap/allocator.h"

/** After heap_start. False if there is no room. */
bool usage_counts_start(void);

void usage_counts_add_chunks(struct range chunks, uint64_t slot_bytes);
void usage_counts_attach(struct engine_thread *thread);

/** In the child of a fork, which counts from nothing; or not at all, if it has no ledger. */
void usage_counts_restart(struct engine_thread *thread);

/** Before a second thread starts: gives every inherited block its slot. */
void usage_counts_wake_all(void);

/** Adds the thread's instructions to the process's, and catches up with the other threads'. */
void usage_counts_share_clock(struct engine_thread *thread);

/** Counts an access to the block, if any, in which @bytes start. @pc is the program's instruction.
 */
void usage_counts_touch(struct engine_thread *thread, struct range bytes, bool is_write,
                        uint64_t pc);

/** Takes back the count of an access that has not happened after all. */
void usage_counts_retract(struct engine_thread *thread, struct range bytes, bool is_write);

/** As usage_counts_touch, after a read of as many bytes at @source, which may be 0. */
void usage_counts_touch_both(struct engine_thread *thread, uint64_t source, struct range bytes,
                             bool is_write, uint64_t pc);

/* For the allocator_client. */
void usage_counts_allocated(struct engine_thread *thread, const struct heap_block *block);
void usage_counts_released(struct engine_thread *thread, const struct heap_block *block,
                           const char *releaser);
void usage_counts_resized(struct engine_thread *thread, const struct heap_block *old,
                          const struct heap_block *block);

/** From now on, counts each offset of the block at @address although it is large. False if there is
 *  no such block of at most USAGE_REQUESTED_BYTES_MAX. The caller holds no lock. */
bool usage_counts_offsets(struct engine_thread *thread, uint64_t address);
