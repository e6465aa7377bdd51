/* Settles the parts of the program's own mappings, once types and the grades of roots are known.
 *
 * No mapping is ever lost, and nor is a block that it points to: the program may find it in ways
 * that dowse cannot see. So a part that nothing holds goes back to the one before it, and a mapping
 * that nothing holds gets a root of its own. */
#pragma once

#include "base/strings.h"
#include "recording/snapshot.h"

/** Appends the memory whose words a type must not make doubtful: the mappings, and the blocks that
 *  only they lead to. An arena is handed out from a `char *`, and the check at exit, which has no
 *  types there, must come to the same verdict. */
void mapped_parts_list_trusted(const struct snapshot *snapshot, struct range_vector *out);

/** The snapshot has its types and the names of its roots, and no closures yet. */
void mapped_parts_settle(struct snapshot *snapshot, const struct strings *strings);

/** Adds those roots, and one for each block that would else be lost with a part. The snapshot has
 *  all its objects and its other roots. */
void mapped_parts_keep_alive(struct snapshot *snapshot, struct strings *strings);
