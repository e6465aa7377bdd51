/* Gives the origin of an uninitialised value its stack, and its name where types are known. */
#pragma once

#include "capture/import/profile.h"

/** Names the field at the address of @error, which has the block of @raw, if that can be done. */
void origins_name_field(struct import *import, const struct ledger_error *raw,
                        struct memory_error *error);

struct value_origin origins_import(struct import *import, const struct ledger_error *raw);
