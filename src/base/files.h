/* Files whose paths are made from a format, as those in /proc are. */
#pragma once

#include "base/buffer.h"

/** A descriptor for reading, or -1. */
int files_open(const char *format, ...) PRINTF_LIKE(1, 2);

/** The contents, with a NUL after them; empty if the file cannot be read. */
struct buffer files_text(const char *format, ...) PRINTF_LIKE(1, 2);

/** @count items from @offset on, released with free(). What cannot be read stays zero. */
void *files_read_items(int fd, uint64_t offset, size_t count, size_t item_bytes);

/** Removes the files in the folder @fd, which may be negative, and closes it. */
void files_empty_folder(int fd);
