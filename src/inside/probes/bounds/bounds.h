/* The part of `check` that finds overflows of locals and globals, and uses of frames that have
 * returned. docs/bounds.md says how. */
#pragma once

#include "engine/linux/buffers.h"
#include "probes/check/check.h"
#include "probes/check/check_errors.h"

static inline struct bounds_thread *bounds_thread(struct engine_thread *thread)
{
    return &check_thread(thread)->bounds;
}

/* These serve the members of `struct probe` that they are named for. */

void bounds_module_loaded(struct engine_module *module);
void bounds_module_unloaded(struct engine_module *module);
void bounds_thread_started(struct engine_thread *thread);
void bounds_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index);

/** Before the call. */
void bounds_check_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer);

/** For a routine of probes/heap/routines.h that has told of @bytes. With ROUTINE_STACK_WRITE, they
 *  are about to be written, from @source unless that is 0. */
void bounds_check_stack_write(struct engine_thread *thread, struct range bytes, uint64_t source);
void bounds_check_alive(struct engine_thread *thread, struct range bytes,
                        enum memory_access access);

/** Under the engine's lock: the mirror of what the instruction at @pc is going to touch is not
 *  clean, and rsp will then be @sp. */
void bounds_suspect(uint64_t pc, uint64_t address, uint64_t sp);
