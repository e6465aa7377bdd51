/* Decodes the symbols of C++, Rust (legacy and v0) and GHC. Thread-safe. */
#pragma once

#include "names/demangle/ghc_symbol.h"

enum {
    LONGEST_SYMBOL_BYTES = 16 << 10, /* these two bound the stack and the time that one takes */
    LONGEST_NAME_BYTES = 1 << 20,
};

enum language {
    LANGUAGE_NONE, /* the symbol is not mangled, or is past decoding */
    LANGUAGE_CXX,
    LANGUAGE_RUST,
    LANGUAGE_HASKELL,
};

/** In `_Z1fv.isra.0.cold@@V2` the stem is `_Z1fv`, the clones `.isra.0.cold` and the version
 *  `@@V2`. */
struct symbol_parts {
    struct text_span stem, clones;
    const char *version;
};

struct symbol_parts demangle_split(const char *symbol);

/** Appends the decoded stem of @symbol, or nothing if the result is LANGUAGE_NONE. Rust's hashes
 * are left out. @in_haskell is as for ghc_symbol_parse. */
enum language demangle_name(const char *symbol, bool in_haskell, struct buffer *out);

/** Appends the name that a frame shows: the stem, decoded if it can be. */
void demangle_frame_name(const char *symbol, bool in_haskell, struct buffer *out);

/** What a compiler means by the first suffix of @clones, whose length is stored. NULL if it is not
 *  one that marks a copy or a part of the same function. */
const char *demangle_clone_meaning(struct text_span clones, size_t *length);
