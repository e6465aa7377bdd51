/* How full GHC's blocks of small pinned objects are. The collector cannot move such an object, so
 * one live object keeps its whole block. */
#pragma once

#include "analysis/graph/inspection.h"

#define PINNED_BANDS 4

struct pinned_band {
    struct amount blocks; /* the memory that they take */
    struct amount live;   /* the objects in them */
};

struct pinned_use {
    struct pinned_band all;
    struct pinned_band bands[PINNED_BANDS]; /* under a quarter full, under half, and so on */
    struct selection sparse;                /* the objects of the first band */
};

/** The snapshot has its details. Release the result with selection_deinit on `sparse`. */
struct pinned_use pinned_measure(const struct snapshot *snapshot);
