/* What debug information says of a word that is no typed pointer: whether it is probably left over.
 *
 * A program seldom writes all of an array of characters or bytes, so the rest of one keeps whatever
 * was there. It may also keep objects in one, so such a word is weak evidence, and not none. */
#pragma once

#include "heaps/stacks/frame_words.h"
#include "types/walk.h"

/** Whether the variable or member that @die describes has an array of bytes at @offset. One that is
 * in a union, is aligned for objects, or runs on past its struct is meant to hold other things, and
 * does not count. */
bool leftovers_variable_has_bytes(Dwarf_Die *die, uint64_t offset);

/** Marks the unlabelled edges that lie in arrays of bytes as doubtful, once the walk has ended. */
void leftovers_mark_edges(struct walk *walk, const struct range_vector *borrowed);

/** The evidence of the word at @address in a frame. It is that of @word, from the machine code,
 *  unless the function's variables say otherwise. */
enum word_evidence leftovers_judge_frame_word(struct program *program,
                                              const struct frame_word *word, uint64_t address);
