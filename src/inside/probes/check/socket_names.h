/* A socket in Valgrind's words. */
#pragma once

#include "base/message.h"

/** Adds "AF_INET socket 7: 127.0.0.1:80 <-> <unbound>". False if @fd is no socket. */
bool socket_names_describe(struct message *out, int fd);
