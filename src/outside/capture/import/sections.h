/* The one importer of the probes' sections of a ledger. */
#pragma once

#include "capture/import/profile.h"

/** Adds what the ledger's probe has found. @sites is what profile_import returned. */
void sections_import(struct import *import, const struct ledger *ledger, const uint32_t *sites,
                     struct module_cache *cache);
