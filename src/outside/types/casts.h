/* What the user says that a member points to, with `--cast TYPE.FIELD=TYPE`. */
#pragma once

#include "types/type.h"

/** Looks up the names of each of the @texts, before any type of @program has been read. The error
 *  says which name the program does not have. */
struct error *casts_resolve(struct program *program, const struct text_vector *texts);

/** Gives a @member of @owner the type that a cast asks for, if one does. */
void casts_apply(struct type *owner, struct member *member);
