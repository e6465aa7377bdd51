/* Callgrind's profile format, with the choices that Callgrind has. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

struct callgrind_style {
    bool shows_instructions, shows_lines; /* at least one */
    bool compresses_names, compresses_positions;
    bool has_valgrinds_names; /* in place of distinct ones */
    uint8_t extras;           /* a bit for each `enum cost_extra` that is counted */
    const char *time_unit;    /* of system calls */

    uint32_t thread; /* the only one to write, or NO_INDEX for all together */
    bool continues;  /* a file that has a part already */
};

void callgrind_write_styled(FILE *out, const struct recording *recording,
                            const struct callgrind_style *style);

/** Each writes a word with a space before it for every event of a file in this style. */
void callgrind_write_event_names(FILE *out, const struct costs *costs,
                                 const struct callgrind_style *style);
void callgrind_write_figures(FILE *out, const struct costs *costs,
                             const struct callgrind_style *style,
                             const struct cost_figures *figures);
