/* Says what a profile leaves out, so that an empty or partial one is never taken for the whole. */
#pragma once

#include "capture/import/module_cache.h"
#include "ledger/reader/reader.h"
#include "recording/recording.h"

/** Adds warnings and remarks to @recording, whose sites came from @ledger. */
void caveats_add(struct recording *recording, const struct ledger_copy *ledger,
                 struct known_module *executable);

/** Adds a sentence to the warnings or remarks, @list, of @recording, unless it is there. */
void caveats_note(struct recording *recording, struct u32_vector *list, const char *format, ...)
    PRINTF_LIKE(3, 4);

/** Warns of the `failures` of a `struct types_input`, if there were any. */
void caveats_note_missing_types(struct recording *recording, struct buffer *failures);
