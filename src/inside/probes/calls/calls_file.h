/* Writes the file that ledger/layout/cost_layout.h describes. Needs the engine's lock. */
#pragma once

#include "engine/thread.h"
#include "ledger/layout/cost_layout.h"

extern struct cost_file *calls_file;

/** What is simulated is set before calls_file_open, which works out the geometry. */
extern struct simulation calls_simulation;
extern struct cost_geometry calls_geometry;

/** After process_open. False if there is no room for it. */
bool calls_file_open(void);

/** In the child of a fork: a file of its own, with the same records and no areas. If there is to be
 *  no recording, or no room, the child counts in private memory. */
void calls_file_reopen(bool is_recorded);

/** The number of a new record like @wanted, with a slot of its own; NO_INDEX if there is no room.
 */
uint32_t calls_file_add(const struct cost_record *wanted);

/** The same, unless this has been asked for such a record before. */
uint32_t calls_file_intern(const struct cost_record *wanted);

static inline uint32_t calls_file_slot(uint32_t number)
{
    return number == NO_INDEX ? COST_NO_EDGE : calls_file->records[number].slot;
}

/** Maps an area as the start of the probe's part of @thread, and sets the thread's `area` to its
 *  number, or to NO_INDEX for one that is not recorded. */
void calls_file_attach(struct engine_thread *thread);
void calls_file_detach(uint32_t area);

/** The file is sparse, so the first touch of a page fails if its folder is full. That stops the
 *  recording, and the program goes on with a private page there. Needs no lock. */
bool calls_file_replace_page(uint64_t address);

/** Says once that some counts are missing. */
void calls_file_overflow(void);
