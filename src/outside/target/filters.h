/* What the seccomp filters of a stopped thread would do with a system call. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/** The worst that may happen, whatever the arguments. */
enum call_fate {
    FATE_ALLOWED,
    FATE_REFUSED, /* it fails with an error */
    FATE_DEADLY,  /* it kills, raises a signal, or waits for another process */
};

/** Makes each of @fates, for the call with that place in @calls, at least as bad as the filters of
 *  @tid make it. False if the kernel does not show them, which takes CAP_SYS_ADMIN. */
bool filters_judge(pid_t tid, const long *calls, size_t count, enum call_fate *fates);
