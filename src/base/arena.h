/* Memory that is released all at once and never moves. A zeroed arena is empty. */
#pragma once

#include "base/macros.h"

struct arena {
    struct arena_page *newest;
    size_t used_bytes, page_bytes;
};

/** Zeroed, and aligned to 8 bytes. */
void *arena_allocate(struct arena *arena, size_t bytes);

/** @items may be NULL if @bytes is 0. */
void *arena_copy(struct arena *arena, const void *items, size_t bytes);

/** A copy of @length bytes, followed by a NUL. */
char *arena_string(struct arena *arena, const char *text, size_t length);
void arena_deinit(struct arena *arena);
