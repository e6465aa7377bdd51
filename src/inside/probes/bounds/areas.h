/* Finds the objects around an address. Each thread lists the frames that have arrays as it enters
 * them, which is much cheaper than to unwind; it unwinds only before it reports. */
#pragma once

#include "engine/thread.h"
#include "probes/bounds/outlines.h"

/** For the facts that they are named for. The data is a pointer to the fact. */
callout_function areas_on_entry, areas_on_trim, areas_on_size;

/** For a FACT_ALLOCA. Returns the start of the new block. */
uint64_t areas_add_block(struct engine_thread *thread, const struct known_fact *known);

/** The frame that the thread is in, at the instruction of @known. */
struct object_area areas_of_frame(const struct engine_thread *thread,
                                  const struct known_fact *known);

bool areas_find(struct engine_thread *thread, uint64_t address, struct object_area *out);

/** Whether the area is really there. If it is not, it is not found again. */
bool areas_confirm(struct engine_thread *thread, struct object_area *area);

/** Finds where the function of a frame is now, which tells whose turn it is in a shared slot. */
void areas_update_place(struct engine_thread *thread, struct object_area *area);

static inline const struct outline_object *area_objects(const struct object_area *area)
{
    return area->kind == STORAGE_ALLOCA ? &area->block : area->objects;
}
