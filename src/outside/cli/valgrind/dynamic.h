/* The flags that VALGRIND_CLO_CHANGE may change while the program runs. */
#pragma once

#include "cli/valgrind/options.h"

/** Takes @word as if it had come last on the command line. The error says why it was ignored. Its
 *  code is ENOTSUP if Valgrind would not have ignored it. */
struct error *valgrind_change_flag(struct valgrind_options *options, const char *word);
