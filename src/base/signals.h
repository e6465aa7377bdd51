/* Signals as the kernel has them. Freestanding. */
#pragma once

#include <signal.h>

#include "base/macros.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define UNCATCHABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

enum {
    ACTION_RESTORER = 0x04000000 /* the kernel's SA_RESTORER */
};

/** As rt_sigaction takes it. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

static inline bool signals_default_is_fatal(int number)
{
    return !(SIGNAL_BIT(number) & (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |
                                   SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) |
                                   SIGNAL_BIT(SIGTTOU)));
}
