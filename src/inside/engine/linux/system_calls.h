/* The program's system calls. Most go straight to the kernel, unknown ones included. */
#pragma once

#include "engine/cache/cache.h"

/** Makes the call whose instruction ends at rip. Returns how the thread reaches the new rip. */
enum arrival system_calls_run(struct engine_thread *thread);
