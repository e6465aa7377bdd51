/* Gives the data misses of a simulation their allocation sites and fields. */
#pragma once

#include "capture/import/namer.h"
#include "ledger/reader/cost_reader.h"

/** Fills the `data_misses` of @recording, whose namer is @namer. It sorts the rows of @copy. */
void data_misses_import(struct recording *recording, struct cost_copy *copy, struct namer *namer);
