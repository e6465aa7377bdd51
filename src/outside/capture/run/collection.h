/* dowse's side of limiting, dumping and zeroing the counts of `dowse calls`. */
#pragma once

#include "capture/import/costs.h"
#include "ledger/layout/mailbox.h"

struct watched;

struct collection_plan {
    struct collection_options options;           /* its `triggers` follow from the next */
    struct text_vector functions[TRIGGER_COUNT]; /* their names */
    bool matches_as_callgrind;                   /* a name is a pattern for the whole of one */
    bool separates_threads;                      /* a thread dumps and zeroes only its own counts */

    /** Writes a dump. If this is NULL, each is saved beside the process's recording. */
    struct error *(*write_part)(const void *context, const struct recording *part);
    const void *context;
};

struct collection_options collection_options_of(const struct collection_plan *plan);
void collection_plan_deinit(struct collection_plan *plan);

/** For LETTER_MODULE: tells the process which functions of @module have triggers. */
void collection_answer(const struct collection_plan *plan, struct watched *watched,
                       uint32_t module);

/** For LETTER_COSTS. @output and @is_first name the process's recording, as for output_path_of. */
struct error *collection_cut(const struct collection_plan *plan, struct watched *watched,
                             const struct letter *letter, const char *output, bool is_first);

/** Says in the process's last recording what has been left out of it. */
void collection_conclude(const struct collection_plan *plan, const struct watched *watched,
                         struct recording *recording);
