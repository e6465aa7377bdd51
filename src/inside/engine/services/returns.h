/* Lets a probe act when one call of a function returns.
 *
 * The stack keeps the real return address. A wrapped call is known by the place of that address, so
 * recursion, threads and coroutines need no care. A call that longjmp or an exception has left is
 * never told. Nor is one that ends by a jump or by `ret n`.
 *
 * Only the call sites that have led to a wrapped call cost anything. From then on each pass through
 * one makes two callouts, under the engine's lock. */
#pragma once

#include "engine/cache/cache.h"
#include "engine/x86/emit.h"

enum {
    RETURNS_DATA_BYTES_MAX = 40
};

/** From a hook at a function's first instruction: calls @function with a copy of @data when this
 *  call has returned, with rip at the return address. It may change the program's registers. Those
 *  that a tail call has joined run innermost first. thread_return counts as a return. */
void returns_wrap(struct engine_thread *thread, callout_function *function, const void *data,
                  size_t bytes);

/* For the engine. */

/** Whether a wrapped call has ever had this return address. Needs the engine's lock. */
bool returns_are_watched_at(uint64_t address);

/** For the start of a block at @address, and for just before a call that returns there. Needs the
 *  engine's lock. */
void returns_emit(struct emitter *code, uint64_t address, bool has_returned);

/** No call that is still under way has its return address at @sp. */
void returns_forget(uint64_t sp);
