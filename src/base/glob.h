/* The wildcards of suppressions and of Valgrind's flags: `*` and `?`. Freestanding. */
#pragma once

#include "base/macros.h"

/** Unlike fnmatch, this takes brackets and backslashes as they are. */
static inline bool glob_matches(const char *glob, const char *text)
{
    const char *after_star = NULL, *retry = NULL;
    while (text && *text) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = text;
        } else if (*glob == '?' || *glob == *text) {
            glob++;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    while (*glob == '*')
        glob++;
    return text && !*glob;
}
