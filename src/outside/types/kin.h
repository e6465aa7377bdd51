/* Structs that share a header, as the objects of an interpreter do. A pointer to the header does
 * not say which of its *kin* is in a block, but a tag in the header mostly does.
 *
 * Blocks with one tag are judged together. A pointer of the full type to any of them settles what
 * the tag means, and so does the name of its enumerator. Otherwise they get the one struct that
 * suits their sizes and contents best, or else only the header. */
#pragma once

#include "types/walk.h"

struct kinship *kinship_create(void);
void kinship_destroy(struct kinship *kinship);

/** Whether @outer embeds @header at its start, or repeats its members there. */
bool kin_begins_with(struct type *outer, struct type *header);

/** Whether a block that the pointee fills could as well be one of its kin, since malloc rounds. */
bool kin_may_extend(struct walk *walk, const struct pointer *pointer);

/** For a link of a collector's list: whether its block has the type of its tag, which it gets here
 * if that is known. Such a pointer need not wait for better evidence. */
bool kin_settles_at_once(struct walk *walk, const struct pointer *pointer);

/** Takes on the block behind a pointer to a header, or to a union that is larger than the block.
 *  False if no kin could be there. */
bool kin_claim(struct walk *walk, const struct pointer *pointer);

/** Notes that the block behind a pointer to a header has the exact @view of one of its kin. */
void kin_learn(struct walk *walk, const struct pointer *pointer, const struct view *view);

/** For one member of a union, which may not be the one in use. It labels the edge later, if the
 *  block turns out to be of its kin. */
void kin_suspect(struct walk *walk, const struct pointer *pointer);

/** Whether so many blocks wait that they should be judged at once. Later ones with their tags then
 *  get their types as they are met, and are not walked twice. */
bool kin_is_due(const struct walk *walk);

/** Judges the blocks that have waited. False if there was nothing to do. */
bool kin_settle(struct walk *walk);
