/* How a report is written for a person. */
#pragma once

#include "base/macros.h"

struct report_style {
    bool colour;
    bool all_frames;     /* leave runtime and allocator frames unfolded */
    const char *path;    /* of the recording, for the next command; NULL if it could not be saved */
    const char *process; /* the share of a merged recording that is shown, or NULL */
};
