/* Says what a profile leaves out, so that an empty or partial one is never taken for the whole. */
#pragma once

#include "capture/import/module_cache.h"
#include "ledger/reader/reader.h"
#include "recording/recording.h"

/** Follows "it". */
#define CAVEAT_SANITIZER                                                         \
    "was built with a sanitizer, which has a heap of its own. Build it without " \
    "-fsanitize=address "                                                        \
    "and its kin"

/** Adds entries of `unchecked`, warnings and remarks to @recording, whose sites came from @ledger.
 */
void caveats_add(struct recording *recording, const struct ledger_copy *ledger,
                 struct known_module *executable);

/** Only the entries, for a program that the process ran before an exec. */
void caveats_add_gaps(struct recording *recording, const struct ledger_header *header,
                      struct known_module *executable);

/** Whether one of those entries already says why there can be no leak check. */
bool caveats_rule_out_leak_check(const struct ledger_header *header);

/** A clause on why a ledger could not be made, or could not grow. The caller frees it. */
char *caveats_explain_no_room(int error_number);

/** Warns of the `failures` of a `struct types_input`, if there were any. */
void caveats_note_missing_types(struct recording *recording, struct buffer *failures);

/** Adds an entry for each library among @modules that holds an allocator without its symbols. */
void caveats_add_hidden_allocators(struct recording *recording, const struct ledger_header *header,
                                   const struct known_module_vector *modules);
