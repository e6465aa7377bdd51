/* Decides where a thread goes when it comes out of the cache. */
#pragma once

#include "engine/cache/cache.h"

/** Serves the thread's `departure`, and sets `resume`. */
void dispatch(struct engine_thread *thread);

/** From outside the cache: delivers a held signal, and sets `resume` to go on at rip. */
void dispatch_resume(struct engine_thread *thread, enum arrival arrival);

/** For a probe that steers, after cache_enter: sets `resume` to go on at rip. */
void dispatch_aim(struct engine_thread *thread, enum arrival arrival);

/** The same, but the thread comes back after one instruction, and meets no trap. False if the cache
 *  is full, and the thread must leave it and enter it again. */
bool dispatch_aim_alone(struct engine_thread *thread, enum arrival arrival);

/** Sees to it that a thread that goes on at @host_address soon leaves the cache, between two of the
 *  program's instructions. Returns where it should go on instead. */
uint64_t dispatch_interrupt(struct engine_thread *thread, uint64_t host_address);

/** For a signal that came just as the thread was going back into the cache. */
void dispatch_rearm(struct engine_thread *thread);
