/* dowse's side of the `massif` probe. */
#pragma once

#include "capture/import/profile.h"
#include "formats/export/massif.h"

/** Fills in the recording's `massif`. */
void massif_import(struct import *import, const struct ledger *ledger);

/** Answers LETTER_FRAME, about a @frame from ledger_frame. */
void massif_answer(struct ledger *ledger, const struct known_module_vector *modules, uint64_t frame,
                   const struct massif_style *style);
