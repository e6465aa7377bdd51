/* POSIX extended regular expressions, as users give them. */
#pragma once

#include <regex.h>

#include "base/error.h"

/** Compiles @text for matching alone; the caller calls regfree. regcomp writes each repeat out, and
 *  recurses on parentheses, so a pattern that would take it too long is refused first. */
struct error *pattern_compile(regex_t *out, const char *text);
