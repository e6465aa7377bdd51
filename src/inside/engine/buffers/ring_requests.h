/* The requests in io_uring's rings, each taken as the system call that does the same.
 *
 * No call marks the moment at which the kernel fills a buffer. So a read counts as having filled
 * all of its buffer when it is submitted, and a buffer that the kernel may choose when it is
 * provided. */
#pragma once

#include "engine/linux/buffers.h"

/** Visits what the program has handed to the kernel without a call since the last time: the reads
 *  of polled rings, and the buffers of buffer rings. Returns whether there was any request or
 *  buffer. Worth calling only if `rings.need_watching`. */
bool ring_requests_catch_up(struct engine_thread *thread, buffer_visitor *visit);

/** buffers_each_completed, for a @call of io_uring_enter. */
void ring_requests_each_completed(struct engine_thread *thread, const struct system_call *call,
                                  buffer_visitor *visit);
