/* Names the offsets that `usage` counted, where the debug information tells a site's type. */
#pragma once

#include "capture/import/module_cache.h"
#include "recording/recording.h"

/** Splits the rows of `usage.offsets` at the edges of fields. @cache has the recording's modules.
 */
void site_fields_name(struct recording *recording, const struct module_cache *cache);
