/* Undefined bits in the functions that dowse stands in for: the allocator's and the string
 * routines.
 */
#pragma once

#include "probes/heap/allocator.h"
#include "probes/heap/routines.h"

/** For the members of `struct allocator_client` that have these names. The bytes of a free small
 *  slot are all MIRROR_FRESH, so a new block needs nothing more. */
void library_called(struct engine_thread *thread, const struct allocator_function *function);
bool library_makes_room(uint64_t bytes);
void library_moved(struct engine_thread *thread, const struct heap_block *old,
                   const struct heap_block *block);
void library_allocated(const struct heap_block *block);

/** Of a block that is released, these @bytes become forbidden. */
void library_released(struct engine_thread *thread, const struct heap_block *block,
                      struct range bytes);

/** The routine that starts at @address, or NULL. */
const struct routine *library_routine_at(uint64_t address);

/** The set of the registers that hold its arguments. */
uint64_t library_arguments_of(const struct routine *routine);

/** A callout at a routine's start, with a pointer to the routine as its data. */
void library_check_arguments(struct engine_thread *thread, const void *data);

/** After forbidden bytes have been reported, for what a routine tells of. The @source of a read is
 *  0, or the start of those last @bytes from which the routine computes its result. */
void library_told(struct engine_thread *thread, enum routine_event event, struct range bytes,
                  uint64_t source);
