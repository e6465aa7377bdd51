/* Turns the counts of a process under `dowse calls` into a recording's threads and costs. */
#pragma once

#include "capture/import/namer.h"

/** @namer is that of @recording. A failure becomes one of the recording's warnings. */
void costs_import(struct recording *recording, const struct ledger *ledger, struct namer *namer);

/** While the process runs: has the debug information read for the functions that it has entered
 *  since record *@next, so that less is left to do when it ends. */
void costs_read_ahead(const struct ledger *ledger, const struct known_module_vector *modules,
                      uint32_t *next);

/** Adds the @names of the functions that the process collected in. */
void costs_conclude(struct recording *recording, const struct text_vector *names);

/** Tells a process that has asked which functions of @module, which may be NULL, have one of the
 *  @names. A name may have the wildcards * and ?, or be FILE+0xOFFSET. */
void costs_answer(struct ledger *ledger, struct known_module *module,
                  const struct text_vector *names);
