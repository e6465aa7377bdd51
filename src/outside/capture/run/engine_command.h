/* The command that runs a program under the engine. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

struct engine_command {
    struct text_vector words, environment; /* each ends with NULL */
    char *engine, *path;
};

/** Finds the program as execvp would. The error's code, if any, is the one that execvp would give.
 *  @command, @probe and @settings must outlive @out. */
struct error *engine_command_init(struct engine_command *out, char *const *command,
                                  const char *probe, const char *settings);
void engine_command_deinit(struct engine_command *command);
