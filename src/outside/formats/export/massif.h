/* Massif's file: its parts, and how it is made from what the `massif` probe has followed. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "recording/recording.h"

struct massif_style {
    struct massif_options options;
    struct text_vector allocators, ignored; /* whole names of functions */
    const struct valgrind_style *frames;
    uint32_t depth;
    double threshold_percent;
    struct buffer flags; /* as the user gave them, for the description */
};

/** Of a frame. Its function's @name may be NULL, and so may the @symbol. */
enum massif_role massif_role_of(const struct massif_style *style, const char *name,
                                const char *symbol, bool is_inlined);

/** For a recording that has no course, this is massif_write. */
void massif_write_course(FILE *out, const struct recording *recording,
                         const struct massif_style *style);

/** A line that may have names in it. */
void massif_write_line(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);

void massif_write_header(FILE *out, const struct recording *recording, const char *flags,
                         const char *unit);

/** Begins a snapshot. Its tree, if it has one, is to follow. */
void massif_write_totals(FILE *out, size_t number, const struct massif_moment *moment);
