/* /proc/self/exe names the engine. The program must find itself there. */
#pragma once

#include "engine/probe.h"

/** Whether the program's text at @path is that link, by any of its usual names. */
bool own_link_is_at(uint64_t path);

/** Makes a call of the readlink, open or stat families. */
long own_link_call(struct system_call call);
