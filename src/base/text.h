/* How a text starts and ends, and how it is stored. Freestanding. */
#pragma once

#include "base/macros.h"

/** The rest of @text, or NULL if it does not start with @prefix. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return after_prefix(text, prefix) != NULL;
}

/** A list of words that ends with NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/** @prefixes ends with NULL. A @text that is NULL starts with none. */
static inline bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; text && *prefixes; prefixes++)
        if (starts_with(text, *prefixes))
            return true;
    return false;
}

static inline bool text_contains(const char *text, const char *part)
{
    while (*text && !starts_with(text, part))
        text++;
    return *text;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = __builtin_strlen(text), suffix_length = __builtin_strlen(suffix);
    return length >= suffix_length && starts_with(text + length - suffix_length, suffix);
}

/** The value in an @entry of the form "name=value", or NULL if it has another name. */
static inline const char *value_if_named(const char *entry, const char *name)
{
    const char *rest = after_prefix(entry, name);
    return rest && *rest == '=' ? rest + 1 : NULL;
}

/** What follows the last slash, or all of a path that has none. */
static inline const char *path_base(const char *path)
{
    const char *base = path;
    for (; *path; path++)
        if (*path == '/')
            base = path + 1;
    return base;
}

/** Copies as much of @text as fits with its NUL. Returns the length of the copy. */
static inline size_t text_copy(char *out, size_t capacity, const char *text)
{
    size_t length = min_u64(__builtin_strlen(text), capacity - 1);
    __builtin_memcpy(out, text, length);
    out[length] = '\0';
    return length;
}

/** Reads the digits at the start of *@text, and steps over them. */
static inline uint64_t text_take_number(const char **text)
{
    uint64_t value = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        value = value * 10 + (**text - '0');
    return value;
}
