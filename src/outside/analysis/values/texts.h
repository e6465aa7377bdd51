/* What an object says: the strings that lie within it, and the literals that it points to. */
#pragma once

#include "analysis/values/values.h"

struct text_visitor {
    /** Gets each text, which has no NUL within it. Returns true to end the search. May be NULL. */
    bool (*take)(void *context, const char *text);
    /** Gets each string that the object points to outside the heap. May be NULL. */
    void (*take_outside)(void *context, struct string_place place);
    void *context;
};

/** Returns whether the visitor ended the search. */
bool texts_visit(const struct values *values, uint32_t object, const struct text_visitor *visitor);

/** Appends the characters of a Haskell String, Text or ByteString. False for any other object. */
bool texts_of_closure(const struct values *values, uint32_t object, struct buffer *out);
