/* What an error's address lies in, if that is no block: a frame, a global or a mapping. */
#pragma once

#include "capture/import/profile.h"

/** @stack is the error's. The process must still be there for a mapping to be found. */
struct address_holder holders_import(struct import *import, const struct ledger_error *raw,
                                     uint32_t stack);
