/* For --stop-on-error: has dowse write a core file, since the kernel's would show the engine. */
#pragma once

#include "engine/thread.h"

/** Stops all threads, and waits for the core. The process is to die of @signal, and the kernel then
 *  writes none. With @dies, that happens here, before any other thread runs again. */
void core_ask(struct engine_thread *thread, int signal, bool dies);
