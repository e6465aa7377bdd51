/* The verdict on each object of a heap graph, in time linear in its size.
 *
 * Reachable: some path from a root has no doubtful edge. Possibly lost: every path has one.
 * The rest is lost. Of each group that no other lost object leads to, be it one object or a cycle,
 * one object is definitely lost; all others are indirectly lost. */
#pragma once

#include "recording/heap_graph.h"
#include "recording/recording.h"

typedef enum word_evidence root_grade_function(void *context, const struct heap_root *root);

/** An `enum leak_kind` for each object. The caller frees the array. Unless @grade is NULL, the
 * roots on stacks have yet to be graded. That is slow, so it is asked only about those that lead to
 * an object which nothing else has shown to be reachable. */
uint8_t *leak_kinds_find(const struct heap_graph *graph, root_grade_function *grade, void *context);

/** As leak_kinds_find, where the objects in the bit set @reached are known to be all that the roots
 * lead to. They count as reachable. The others are added to the set. */
uint8_t *leak_kinds_of_unreached(const struct heap_graph *graph, uint64_t *reached);

/** Charges each indirectly lost object to the first definitely lost one that leads to it, and adds
 *  its size to @bytes_by_site, at that one's site. */
void leak_kinds_charge_indirect(const struct heap_graph *graph, const uint8_t *kinds,
                                uint64_t *bytes_by_site);
