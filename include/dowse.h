/* Lets a program tell dowse about its own pools, and mark eras. For C and C++, with GCC or Clang.
 *
 * There is nothing to link. Without dowse each call is one load and a branch that is not taken,
 * and with DOWSE_DISABLE defined it is nothing at all.
 *
 * SPDX-License-Identifier: MIT */
#ifndef DOWSE_H
#define DOWSE_H

#include <stddef.h>

/* These values never change. A dowse that does not know a request ignores it. */
enum dowse_request {
    DOWSE_POOL_ALLOCATED = 1,
    DOWSE_POOL_FREED = 2,
    DOWSE_POOL_RESET = 3,
    DOWSE_NEW_ERA = 4
};

typedef void dowse_listener(enum dowse_request request, const void *address, size_t bytes);

/* Through the GOT even in a program that is not position-independent, where the linker would
 * otherwise settle the weak symbol as zero. */
static __inline__ __attribute__((always_inline, unused)) dowse_listener *dowse_find_listener(void)
{
    dowse_listener *listener = 0;
#if defined(__x86_64__) && defined(__linux__) && !defined(__ILP32__) && !defined(DOWSE_DISABLE)
    __asm__(".weak dowse_listen\n\t"
            "{movq dowse_listen@GOTPCREL(%%rip), %0|mov %0, [rip + dowse_listen@GOTPCREL]}"
            : "=r"(listener));
#endif
    return listener;
}

/* Macros, and no tail call, so that the caller's own line is the first frame of the stack. */
#define DOWSE_TELL(request, address, bytes)                   \
    do {                                                      \
        dowse_listener *dowse_found_ = dowse_find_listener(); \
        if (__builtin_expect(dowse_found_ != 0, 0)) {         \
            dowse_found_(request, address, bytes);            \
            __asm__ __volatile__("");                         \
        }                                                     \
    } while (0)

/** Whether the program runs under `dowse run`, `check` or `usage`. Without one of those, no
 *  argument below is evaluated. */
#define dowse_is_watching() (dowse_find_listener() != 0)

/** A pool has handed out @bytes at @address. Its blocks start at least 8 bytes apart. */
#define dowse_pool_allocated(address, bytes) DOWSE_TELL(DOWSE_POOL_ALLOCATED, address, bytes)

/** A pool is about to take back the block at @address. */
#define dowse_pool_freed(address) DOWSE_TELL(DOWSE_POOL_FREED, address, 0)

/** A pool is about to take back every block that starts within @bytes of @address. */
#define dowse_pool_reset(address, bytes) DOWSE_TELL(DOWSE_POOL_RESET, address, bytes)

/** Starts a new era, as a snapshot does: blocks from now on match `era = N + 1`. */
#define dowse_new_era() DOWSE_TELL(DOWSE_NEW_ERA, 0, 0)

#endif
