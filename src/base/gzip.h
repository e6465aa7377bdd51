#pragma once

#include "base/buffer.h"

/** Appends @count bytes as a gzip file. */
void gzip_append(struct buffer *out, const void *bytes, size_t count);
