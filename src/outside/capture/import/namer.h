/* Gives a recording the modules, functions, locations and stacks for a ledger's raw frames, each
 * once. */
#pragma once

#include "capture/import/module_cache.h"
#include "ledger/reader/reader.h"
#include "recording/recording.h"

struct namer;

/** @modules has an item, perhaps NULL, for each module of @ledger. All must outlive the namer. */
struct namer *namer_create(struct recording *recording, const struct ledger_copy *ledger,
                           const struct known_module_vector *modules);

/** Also gives each module its advice, which the lookups may have added to. */
void namer_destroy(struct namer *namer);

/** Looks up a frame of each module that the stacks of a running process have so far. The first
 *  lookup indexes a module, and is better made while dowse has nothing else to do. */
void namer_read_ahead(const struct ledger *ledger, const struct known_module_vector *modules);

/** The location of a frame from ledger_frame. */
uint32_t namer_location(struct namer *namer, uint64_t frame);

/** The file behind the module of one of the namer's locations; NULL for NO_INDEX. */
struct known_module *namer_module(const struct namer *namer, uint32_t module);

/** The same, by the ledger's number; NULL if it is unknown. */
struct known_module *namer_ledger_module(const struct namer *namer, uint32_t number);

/** The symbol of the location's outermost frame, or NULL. */
const char *namer_symbol(const struct namer *namer, uint32_t location);

/** A new location, for callers that ask about each instruction once and in order. If nothing says
 *  where its function begins, that is taken to be @assumed_start, and *@has_function is false. */
uint32_t namer_add_instruction(struct namer *namer, uint64_t frame, uint64_t assumed_start,
                               bool *has_function);

/** The stack for a node of the ledger that is in use. */
uint32_t namer_stack(struct namer *namer, uint32_t node);

/** A frame that is not from the ledger. */
struct loose_frame {
    struct known_module *module; /* or NULL, and then the bias is 0 */
    uint64_t offset, bias;
};

/** The stack of @frame and its @caller, which may be an end. */
uint32_t namer_add_callee(struct namer *namer, uint32_t caller, const struct loose_frame *frame);

/** A stack whose one frame is no code, but has @text for its function. A namer has one such. */
uint32_t namer_label(struct namer *namer, const char *text);

/** A stack of that one frame, whose callers are left out. */
uint32_t namer_lone_frame(struct namer *namer, uint64_t frame);

/** The same for a variable that is declared at @line, in a function that is inlined @depth calls
 *  deep there. The stack starts with that function and that line. */
uint32_t namer_declaration(struct namer *namer, uint64_t frame, uint32_t depth, uint32_t line);
