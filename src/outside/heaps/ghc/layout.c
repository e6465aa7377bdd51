#include "heaps/ghc/layout.h"

#include <stdlib.h>

static const struct ghc_layout layouts[] = {
#include "heaps/ghc/layouts.inc"
};

const struct ghc_layout *ghc_layout_nearest(unsigned version, bool is_threaded, bool is_profiled)
{
    const struct ghc_layout *best = NULL;
    for (const struct ghc_layout *row = layouts; row < layouts + ARRAY_COUNT(layouts); row++)
        if (row->is_threaded == is_threaded && row->is_profiled == is_profiled &&
            (!best || abs(row->version - (int)version) < abs(best->version - (int)version)))
            best = row;
    return best;
}
