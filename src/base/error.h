/* Errors are values. A function that can fail returns one, and NULL means success. */
#pragma once

#include "base/macros.h"

struct error {
    char *message; /* for the user: names the cause, starts in lower case, has no full stop */
    int code;      /* the errno behind it, or 0 */
};

struct error *error_new(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/** The message, then ": " and the text of the current errno. */
struct error *error_errno(const char *format, ...) PRINTF_LIKE(1, 2)
    __attribute__((returns_nonnull));

/** Puts the text and ": " before the message. Returns @error, which may be NULL. */
struct error *error_context(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

void error_destroy(struct error *error);
DEFINE_CLEANUP(error_destroy, struct error)
