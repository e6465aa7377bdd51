/* What the `massif` probe has found. Only dowse-valgrind runs that, so no file holds this. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/massif_layout.h"

DEFINE_VECTOR(massif_moment_vector, struct massif_moment)

struct massif_course {
    bool is_followed;
    struct massif_moment_vector moments; /* oldest first; none if the process was killed */
    struct u32_vector stacks;            /* for each site; NO_INDEX if that was damaged */
    struct u64_vector bytes;             /* for each moment in turn, of its `site_count` sites */
};

static inline void massif_course_deinit(struct massif_course *course)
{
    massif_moment_vector_deinit(&course->moments);
    u32_vector_deinit(&course->stacks);
    u64_vector_deinit(&course->bytes);
}
