/* The names of the parts of a system call's parameters. */
#pragma once

#include "base/macros.h"

/** @stem, then @suffix, then @index in brackets unless it is NO_INDEX: "msg.msg_iov[3]". Both texts
 *  must last, as the result does, and equal arguments give the same address. If there is no room
 *  for another name, the result is @stem. Any thread may call it. */
const char *names_join(const char *stem, const char *suffix, uint32_t index);
