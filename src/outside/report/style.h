/* How a report is written for a person. */
#pragma once

#include "base/macros.h"

struct report_style {
    bool colour;
    bool all_frames;     /* leave runtime and allocator frames unfolded */
    const char *path;    /* of the recording, for the next command; NULL if it could not be saved */
    const char *process; /* the share of a merged recording that is shown, or NULL */

    /* NULL, unless the reader also judges other recordings, which are not clean. Then it says what
     * this one's verdict is limited to, as "in this process" does. */
    const char *verdict_limit;
    bool omits_gaps; /* the caller lists them, with those of other processes */
};
