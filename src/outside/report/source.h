/* Lines of source files, for a report to quote. */
#pragma once

#include "base/buffer.h"

/** Appends all of @path, under the conditions of source_append_line. */
bool source_read(struct buffer *out, const char *path, uint64_t *changed_unix_us);

/** Appends line @line of @path, trimmed, clipped and safe to show. Returns false if there is none
 *  to show: the path is relative or no regular file, or the line is absent or blank. Sets
 *  @changed_unix_us to when the file was last written. */
bool source_append_line(struct buffer *out, const char *path, uint32_t line,
                        uint64_t *changed_unix_us);
