/* What dowse's own code must keep true. An invariant catches our bugs, never bad input.
 * Freestanding. */
#pragma once

#include "base/syscall.h"

/** True in the sanitized build, even in the tracker and the engine, which have no sanitizers. */
#ifndef CHECKS_INVARIANTS
#define CHECKS_INVARIANTS false
#endif

#define INVARIANT_QUOTE(text) #text
#define INVARIANT_AT(line, condition) \
    "dowse: " __FILE__ ":" INVARIANT_QUOTE(line) ": broken invariant: " condition "\n"

/** Every build compiles @condition, but only the sanitized one evaluates it. */
#define INVARIANT(condition)                                                   \
    do {                                                                       \
        if (CHECKS_INVARIANTS && !(condition)) {                               \
            static const char message_[] = INVARIANT_AT(__LINE__, #condition); \
            RAW_SYSCALL(write, 2, (long)message_, sizeof message_ - 1);        \
            __builtin_trap();                                                  \
        }                                                                      \
    } while (0)
