/* Grades the words on threads' stacks, by the machine code and by whatever debug information there
 * is. See `enum word_evidence`. */
#pragma once

#include "capture/import/module_cache.h"
#include "heaps/heap.h"
#include "recording/snapshot.h"
#include "types/types.h"

/** An `enum leak_kind` for each object, which the caller frees. It grades only the roots on which a
 *  verdict depends, and reads only debug information that lies ready in one of the modules
 * @tracked. */
uint8_t *root_grades_find_leak_kinds(const struct heap *heap,
                                     const struct known_module_vector *tracked);

/** Grades every root of a snapshot that has no type, and takes out those that are no evidence. */
void root_grades_settle(const struct heap *heap, const struct types_input *input,
                        struct snapshot *snapshot);
