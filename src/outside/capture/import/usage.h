/* Turns a ledger's slots and tallies into the `usage` of a recording and of its sites. */
#pragma once

#include "capture/import/profile.h"

/** @sites is what profile_import returned. The lives of blocks that are still there end now. */
void usage_import(struct import *import, const struct ledger *ledger, const uint32_t *sites);
