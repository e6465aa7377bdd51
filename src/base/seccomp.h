/* What the tracker and the engine both do with a seccomp filter that the program installs.
 * Freestanding. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "base/syscall.h"

#define SECCOMP_LOAD(member) \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SECCOMP_LOAD_UPPER(member) \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member) + sizeof(uint32_t))
/** The last two say how many instructions to skip. */
#define SECCOMP_IF_EQUAL(value, if_so, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ, value, if_so, if_not)
#define SECCOMP_RETURN(action) BPF_STMT(BPF_RET, action)

#define SECCOMP_TOO_LONG \
    "The program's seccomp filter is too long to be extended, so it applies to dowse's own calls."

enum {
    SECCOMP_SIGNAL_CODE = 1 /* the kernel's SYS_SECCOMP, which older C libraries lack */
};

/** Goes before a filter. It allows a call that has the signature of base/syscall.h. It also allows
 *  restart_syscall, which a sleeping thread makes whenever dowse has stopped it for a moment. */
static const struct sock_filter seccomp_prefix[] = {
    SECCOMP_LOAD(arch),
    SECCOMP_IF_EQUAL(AUDIT_ARCH_X86_64, 0, 11),
    SECCOMP_LOAD(nr),
    SECCOMP_IF_EQUAL(SYS_restart_syscall, 8, 0),
    SECCOMP_IF_EQUAL(SYS_mmap, 0, 2),
    SECCOMP_LOAD_UPPER(args[4]),
    BPF_STMT(BPF_JMP | BPF_JA, 1),
    SECCOMP_LOAD_UPPER(args[5]),
    BPF_STMT(BPF_ALU | BPF_XOR, SIGNATURE_KEY),
    BPF_STMT(BPF_MISC | BPF_TAX, 0),
    SECCOMP_LOAD(instruction_pointer),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 1),
    SECCOMP_RETURN(SECCOMP_RET_ALLOW),
    /* A filter may count on both registers being zero at its start. */
    BPF_STMT(BPF_LD | BPF_IMM, 0),
    BPF_STMT(BPF_LDX | BPF_IMM, 0),
};

enum {
    SECCOMP_PROGRAM_ARGUMENT = 2 /* where both prctl and seccomp take their `struct sock_fprog` */
};

/** The SECCOMP_MODE that a system call asks for, which is DISABLED for most. */
static inline int seccomp_mode_wanted(long number, const long arguments[6])
{
    if (number == SYS_prctl && (int)arguments[0] == PR_SET_SECCOMP &&
        (arguments[1] == SECCOMP_MODE_STRICT || arguments[1] == SECCOMP_MODE_FILTER))
        return (int)arguments[1];
    if (number == SYS_seccomp && (int)arguments[0] == SECCOMP_SET_MODE_FILTER)
        return SECCOMP_MODE_FILTER;
    bool is_strict = number == SYS_seccomp && (int)arguments[0] == SECCOMP_SET_MODE_STRICT &&
                     !(int)arguments[1] && !arguments[2];
    return is_strict ? SECCOMP_MODE_STRICT : SECCOMP_MODE_DISABLED;
}

/** A thread that has a filter cannot go into strict mode. */
static inline bool seccomp_is_disabled(void)
{
    return RAW_SYSCALL(prctl, PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED;
}
