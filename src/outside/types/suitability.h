/* Which of several structs suits the contents of some blocks that are all of one type. */
#pragma once

#include "types/walk.h"

struct samples {
    struct type *header; /* that they and every candidate begin with */
    const uint32_t *objects;
    size_t count;
};

/** The one of the @count @candidates that is clearly best, or NULL. */
struct type *suitability_choose(struct walk *walk, struct samples samples,
                                struct type *const *candidates, size_t count);
