/* /proc/self/exe names the engine. The program must find itself there. */
#pragma once

#include "base/message.h"
#include "engine/probe.h"

/** Has the program's executable, which is open as @fd, protected from writing. */
void own_link_init(int fd);

/** Waits until the files that no longer run can be written. False if none was ever protected. */
bool own_link_catch_up(void);

/** A path that leads to the executable, if possible even after it was renamed or deleted. It lies
 *  in @room, which is zeroed, or lasts for good. */
const char *own_link_target(struct message *room);

/** Whether the program's text at @path is that link, by any of its usual names. */
bool own_link_is_at(uint64_t path);

/** Makes a call of the readlink, open or stat families. */
long own_link_call(struct system_call call);
