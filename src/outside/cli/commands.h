/* All the commands. */
#pragma once

#include "cli/cli.h"

/** In the order of `dowse --help`, and then NULL. */
extern const struct command *const commands[];

/** NULL if there is none. */
const struct command *commands_find(const char *name);
