/* Turns a ledger's errors into a recording's. Those that read the same become one, as those of the
 * copies of an instruction in an unrolled loop do. */
#pragma once

#include "capture/import/profile.h"

/** @numbers are in the ledger's array. */
void errors_import(struct import *import, struct range numbers);

/** Whether no error that reads the same is in @signatures, which then has this one. They may come
 *  from different recordings. */
bool errors_is_new(struct strings *signatures, const struct recording *recording,
                   const struct memory_error *error);
