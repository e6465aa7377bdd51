/* Gives the origin of an uninitialised value its stack, and its name where types are known. */
#pragma once

#include "capture/import/profile.h"
#include "types/origins/origins.h"

/** Names the field at the address of @error, which has the block of @raw, if that can be done. */
void origins_name_field(struct import *import, const struct ledger_error *raw,
                        struct memory_error *error);

struct value_origin origins_import(struct import *import, const struct ledger_error *raw);

/** The byte at @offset in a block of @site, which needs only its stack, allocator and total. */
bool origins_name_byte(const struct recording *recording, const struct namer *namer,
                       const struct site *site, uint64_t offset, struct named_byte *out);
