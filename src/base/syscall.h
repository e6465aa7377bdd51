/* System calls for code inside the watched program: they leave errno alone, are no cancellation
 * points, and cannot be replaced by the program. Freestanding. */
#pragma once

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/message.h"

/** A call as it is given, which the program's seccomp filters may refuse. */
static inline long raw_syscall6(long number, const long arguments[6])
{
    register long r10 __asm__("r10") = arguments[3];
    register long r8 __asm__("r8") = arguments[4];
    register long r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* dowse's own calls carry a signature, for which base/seccomp.h lets them through the program's
 * filters. It lies in the upper half of the sixth argument, or of mmap's descriptor, where the
 * kernel does not look. It depends on the address of the call, so one that is left in a register
 * does nothing for the program's next call. */
#define SIGNATURE_KEY 0x646f7773
#define SIGNED_SYSCALL(reg)                                                                 \
    "lea 1f(%%rip), %%rcx; xor %[key], %%ecx; shl $32, %%rcx; mov %%" reg "d, %%" reg "d\n" \
    "or %%rcx, %%" reg "; syscall; 1:"

static inline long raw_own_syscall(long number, const long arguments[6])
{
    register long r10 __asm__("r10") = arguments[3];
    register long r8 __asm__("r8") = arguments[4];
    register long r9 __asm__("r9") = arguments[5];
    if (number == SYS_mmap)
        __asm__ volatile(SIGNED_SYSCALL("r8")
                         : "+a"(number), "+r"(r8), "+r"(r9)
                         : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]),
                           "r"(r10), [key] "i"(SIGNATURE_KEY)
                         : "rcx", "r11", "memory");
    else
        __asm__ volatile(SIGNED_SYSCALL("r9")
                         : "+a"(number), "+r"(r8), "+r"(r9)
                         : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]),
                           "r"(r10), [key] "i"(SIGNATURE_KEY)
                         : "rcx", "r11", "memory");
    return number;
}

/** A call of dowse's own. Returns the result, or minus the error number. Pointers are passed as
 *  long. Only mmap may have a sixth argument of more than 32 bits. */
#define RAW_SYSCALL(name, ...) raw_own_syscall(SYS_##name, (const long[6]){__VA_ARGS__})

/** rt_sigprocmask copies the new mask in before it rejects an invalid operation. */
static inline bool raw_is_readable(uint64_t address)
{
    return address && RAW_SYSCALL(rt_sigprocmask, -1, address, 0, 8) == -EINVAL;
}

/** The path of an open file; empty if there is no /proc. */
static inline void raw_path_of(long fd, char *out, size_t capacity)
{
    const char *link = MESSAGE("/proc/thread-self/fd/%ld", fd)->text;
    long length = RAW_SYSCALL(readlink, (long)link, (long)out, capacity - 1);
    out[length < 0 ? 0 : length] = 0;
}

/** Raises the soft limit on descriptors to the hard one, so that one which dowse needs for a moment
 *  does not come out of the program's share. Returns the limit to put back. */
static inline struct rlimit raw_lift_descriptor_limit(void)
{
    struct rlimit limit = {0};
    RAW_SYSCALL(getrlimit, RLIMIT_NOFILE, (long)&limit);
    const struct rlimit lifted = {limit.rlim_max, limit.rlim_max};
    RAW_SYSCALL(setrlimit, RLIMIT_NOFILE, (long)&lifted);
    return limit;
}
