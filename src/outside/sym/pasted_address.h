/* An address as people paste it: 0x1A2B, 1a2b, [0x1a2b], libfoo.so+0x1a2b or (main+0x1c). */
#pragma once

#include "base/macros.h"

struct pasted_address {
    const char *name; /* what stands before the plus sign, or NULL; points into the text */
    uint64_t number;
};

/** False if @text, which is cut into parts only on success, is not one address. */
bool pasted_address_parse(char *text, struct pasted_address *out);

/** Reads up to 64 bits of hexadecimal, with or without 0x. Returns where it ends, or NULL. */
const char *pasted_address_number(const char *text, uint64_t *out);
