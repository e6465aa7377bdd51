/* What the engine has to say on standard error. */
#pragma once

#include "base/message.h"

/** "module+0xoffset", or the bare address. */
void message_add_place(struct message *message, uint64_t address);

/** Prints a sentence, and hands it to the probe. */
void message_warn(const struct message *message);

/** Prints @text, and ends the process with @status. */
_Noreturn void message_exit(const char *text, int status);

/** For a failure of the engine's own. */
_Noreturn void message_fatal(const char *text);
