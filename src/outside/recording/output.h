/* A file that appears whole or not at all, readable by its owner alone.
 *
 * Symbolic links are followed. A device or a FIFO is written in place. Every error reads
 * "cannot write PATH: cause". */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct output;

/** Fails now if output_open would. Leaves nothing behind, and opens no device or FIFO. */
struct error *output_check(const char *path);

/** @path must outlive the output. */
struct error *output_open(const char *path, struct output **out);

/** A file size limit or a closed pipe is an error here, not a signal. */
struct error *output_write(struct output *output, const void *bytes, size_t count);

/** A stream that writes to the output, and belongs to it. output_commit reports its errors. */
FILE *output_stream(struct output *output);

/** Puts the file in its place. Only output_destroy may follow. */
struct error *output_commit(struct output *output);

/** Discards what was not committed. */
void output_destroy(struct output *output);
DEFINE_CLEANUP(output_destroy, struct output)
