/* Which GHC runtime a target runs, also if it is stripped. */
#pragma once

#include "heaps/ghc/layout.h"
#include "target/modules.h"

struct ghc_build {
    char version[24]; /* "9.0.2" */
    bool is_known;    /* else the layout is that of the nearest known version */
    const struct ghc_layout *layout;
    struct range module; /* the one that holds the runtime */
};

/** False if none of @modules holds the runtime. */
bool ghc_identify(const struct target *target, const struct target_module_vector *modules,
                  struct ghc_build *out);

/** Reads the text at @address. False, with @out empty, if it is unreadable or does not fit. */
bool ghc_read_text(const struct target *target, uint64_t address, char *out, size_t capacity);
