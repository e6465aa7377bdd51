/* Interned strings, numbered densely from 1. A zeroed table is empty. Not thread-safe. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vector.h"

/** The number that stands for NULL. */
#define NO_STRING 0

DEFINE_VECTOR(text_vector, const char *)

struct strings {
    struct text_vector texts; /* string N is at N - 1 */
    struct map by_hash;
    struct arena arena;
};

/** The number of @text, which is copied if it is new; NO_STRING for NULL. */
uint32_t strings_intern(struct strings *strings, const char *text);
uint32_t strings_intern_bytes(struct strings *strings, const char *text, size_t length);
uint32_t strings_format(struct strings *strings, const char *format, ...) PRINTF_LIKE(2, 3);

/** NULL for NO_STRING. Valid until the table is released. */
static inline const char *strings_get(const struct strings *strings, uint32_t number)
{
    return number == NO_STRING ? NULL : strings->texts.items[number - 1];
}

/** The table's own copy of @text, with a NUL after it. */
static inline const char *strings_keep(struct strings *strings, const char *text, size_t length)
{
    return strings_get(strings, strings_intern_bytes(strings, text, length));
}

void strings_deinit(struct strings *strings);
