/* In an untouched process, the last word of a block often lies beyond what the program asked for,
 * and keeps whatever was there before. Such a word must not take one object out of a family. */
#pragma once

#include "analysis/graph/owners.h"

/** Finds the objects that their owners have by one such word, while a global has others like them
 *  by the member with which it points to them too. Reserves them for that global in *@reserved, as
 *  a search takes it, which is allocated if it is NULL and there are any. */
void stray_words_reserve(const struct owners *owners, const struct crossing_vector *crossings,
                         uint32_t **reserved);
