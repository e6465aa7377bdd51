/* The importers of the probes' sections of a ledger. */
#pragma once

#include "capture/import/module_cache.h"
#include "capture/import/profile.h"
#include "recording/recording.h"

/** Adds what the ledger's probe has found. @sites is what profile_import returned. */
void sections_import(struct import *import, const struct ledger *ledger, const uint32_t *sites,
                     struct module_cache *cache);

/** @sites is what profile_import returned. The lives of blocks that are still there end now. */
void usage_import(struct import *import, const struct ledger *ledger, const uint32_t *sites);

/** Splits the rows of `usage.offsets` at the edges of fields. @cache has the recording's modules.
 */
void site_fields_name(struct recording *recording, const struct module_cache *cache);
