/* Passes a signal that dowse got on to the program, unless the program got it too.
 *
 * Nothing tells whether a signal was for dowse alone or for its whole process group or service. So
 * a small process stands beside the two: a signal that reaches it as well was for all. */
#pragma once

#include <sys/types.h>

struct relay {
    pid_t pid;
    int fd;
};

/** The caller has every signal blocked. If no process can be made, the relay's pid is negative. */
struct relay relay_start(pid_t program);

/** Safe in a signal handler. */
void relay_pass(const struct relay *relay, pid_t program, int signal);

void relay_stop(struct relay *relay);
