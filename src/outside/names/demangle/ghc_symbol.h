/* GHC's symbols: [unit_]Module_name_suffix, with each part in the Z-encoding. */
#pragma once

#include "base/buffer.h"

struct text_span {
    const char *start;
    size_t length;
};

/** The spans point into the symbol, and are still encoded. */
struct ghc_symbol {
    struct text_span unit; /* empty for the program's own modules */
    struct text_span module, name;
    const char *role; /* what its suffix says that it is: "the code", "the static closure" */
};

/** False if @text is not one of GHC's symbols. A C name can have the same shape (SSL_get_info), so
 *  unless @in_haskell says that its file holds Haskell, such a name must also look the part. */
bool ghc_symbol_parse(struct text_span text, bool in_haskell, struct ghc_symbol *out);

/** Appends the decoded text, as UTF-8. False, with some of it appended, if it is no Z-encoding. */
bool ghc_decode(struct text_span encoded, struct buffer *out);

/** Appends Module.name. */
void ghc_symbol_format(const struct ghc_symbol *symbol, struct buffer *out);
