/* Text without libc, and what the engine has to say on standard error. */
#pragma once

#include "base/macros.h"

/** A zeroed one is empty. It always ends in a NUL; what does not fit is left out. */
struct message {
    size_t length;
    char text[1024];
};

void message_add(struct message *message, const char *text);
void message_add_number(struct message *message, uint64_t value, unsigned base);

/** "module+0xoffset", or the bare address. */
void message_add_place(struct message *message, uint64_t address);

/** Prints a sentence, and hands it to the probe. */
void message_warn(const struct message *message);

/** Prints @text, and ends the process with @status. */
_Noreturn void message_exit(const char *text, int status);

/** For a failure of the engine's own. */
_Noreturn void message_fatal(const char *text);
