/* Preloaded into dowse: kills it just before its call of ptrace, pwrite or sendmsg that has the
 * number in FATAL_STEP. Those are all the ways in which it changes a process. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void step(void)
{
    static int count;
    if (++count == atoi(getenv("FATAL_STEP")))
        raise(SIGKILL);
}

#define COUNTED(name, number)                                      \
    long counted_##name(long, long, long, long) __asm__(#name);    \
    long counted_##name(long one, long two, long three, long four) \
    {                                                              \
        step();                                                    \
        return syscall(number, one, two, three, four);             \
    }

COUNTED(ptrace, SYS_ptrace)
COUNTED(pwrite, SYS_pwrite64)
COUNTED(pwrite64, SYS_pwrite64)
COUNTED(sendmsg, SYS_sendmsg)
