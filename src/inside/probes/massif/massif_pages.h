/* Charges the program's mappings to the course, each page to the call that last mapped it. */
#pragma once

#include "probes/massif/massif.h"

/** For pages that are there before the program's first instruction. */
void massif_pages_add(struct engine_thread *thread, struct range pages);

void massif_pages_before_system_call(struct engine_thread *thread, const struct system_call *call);
void massif_pages_after_system_call(struct engine_thread *thread, const struct system_call *call);
