/* The work of `dowse sym`. */
#pragma once

#include "names/answer.h"
#include "sym/sym_sources.h"

/** Fill in the sources' options, `name`, `annotate` and `json`, and leave the rest zeroed. */
struct sym {
    struct sym_sources sources;
    const char *name;
    bool annotate, json;
    struct address_space mentioned; /* the files that only MODULE+OFFSET has named */
    struct answer answer;
    struct buffer out;
    bool refused, warned_of_base;
};

/** Prints the answer for each of @operands, which end with NULL. Without any, it lists the
 *  definitions of the name, or reads standard input. Input that is no address sets `refused`. */
struct error *sym_serve(struct sym *sym, char *const *operands);

void sym_deinit(struct sym *sym);
