/* Writes the file that ledger/cost_layout.h describes. Needs the engine's lock. */
#pragma once

#include "engine/thread.h"
#include "ledger/cost_layout.h"

extern struct cost_file *calls_file;

/** After process_open. False if there is no room for it. */
bool calls_file_open(void);

/** In the child of a fork: a file of its own, with the same records and no areas. If there is to be
 *  no recording, or no room, the child counts in private memory. */
void calls_file_reopen(bool is_recorded);

/** The slot of the record that equals @wanted apart from its slot, which is added if it is new.
 *  Sets @number to its place. When there is no room, the slot is COST_NO_EDGE. */
uint32_t calls_file_slot(const struct cost_record *wanted, uint32_t *number);

/** Maps an area as the start of the probe's part of @thread. Returns its number, or NO_INDEX for
 *  one that is not recorded. */
uint32_t calls_file_attach(struct engine_thread *thread);
void calls_file_detach(uint32_t area);

/** Says once that some counts are missing. */
void calls_file_overflow(void);
