#include "tracker/forks.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/seccomp.h"
#include "process/inheritance.h"
#include "tracker/ending.h"
#include "tracker/exec.h"
#include "tracker/exports.h"
#include "tracker/filters.h"
#include "tracker/limits.h"
#include "tracker/threads.h"
#include "tracker/tracker.h"

static pid_t (*next_fork)(void);
static int (*next_clone)(int (*)(void *), void *, int, void *, ...);
static long (*next_syscall)(long, long, long, long, long, long, long);

void forks_find_next(void)
{
    next_fork = exports_find_next("_Fork").address;
    next_clone = exports_find_next("clone").address;
    next_syscall = exports_find_next("syscall").address;
}

/* Returns whether dowse now expects a child. */
static bool begin(void)
{
    if (!tracker_ready())
        return false;
    process_expect_child();
    inheritance_prepare();
    return true;
}

static long finish(bool is_expected, long result)
{
    if (is_expected && result == 0)
        tracker_start();
    else if (is_expected)
        inheritance_release();
    if (is_expected && result <= 0)
        process_stop_expecting();
    return result;
}

/* The handlers of fork itself learn that it has failed only from errno. */

static THREAD_LOCAL struct {
    bool is_expected;
    int errno_before;
} handled;

static void before_fork(void)
{
    handled.is_expected = begin();
    handled.errno_before = errno;
    errno = 0;
}

static void after_fork_in_parent(void)
{
    finish(handled.is_expected, errno ? -1 : 1);
    errno = errno ? errno : handled.errno_before;
}

static void after_fork_in_child(void)
{
    finish(handled.is_expected, 0);
    errno = handled.errno_before;
}

void forks_start(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

EXPORTED pid_t _Fork(void)
{
    bool is_expected = begin();
    return (pid_t)finish(is_expected, next_fork());
}

struct clone_start {
    int (*function)(void *);
    void *argument;
};

/* When this returns, libc ends the child by a bare system call. */
static int start_clone(void *data)
{
    const struct clone_start *start = data;
    finish(true, 0);
    ending_exit(start->function(start->argument));
}

/* A child with thread-local storage of its own has none that the tracker could use. */
EXPORTED int clone(int (*fn)(void *), void *stack, int flags, void *arg, ...)
{
    va_list rest;
    va_start(rest, arg);
    void *parent_tid = va_arg(rest, void *), *storage = va_arg(rest, void *);
    void *child_tid = va_arg(rest, void *);
    va_end(rest);
    tracker_find_next();
    if (!fn || flags & (CLONE_VM | CLONE_SETTLS) || !begin())
        return next_clone(fn, stack, flags, arg, parent_tid, storage, child_tid);
    struct clone_start start = {fn, arg};
    return (int)finish(
        true, next_clone(start_clone, stack, flags, &start, parent_tid, storage, child_tid));
}

/* Apart, since an array in the caller's frame would keep it from ending in a jump. */
__attribute__((noinline)) static long call_seccomp(long number, long first, long second, long third,
                                                   long fourth, long fifth)
{
    return filters_call(number, (const long[6]){first, second, third, fourth, fifth});
}

/* Some calls are _exit, exec, prctl, prlimit or fork by another name. Any other must be a jump,
 * with no frame of ours, since it may change the stack or be a sigreturn. */
EXPORTED long forks_syscall(long number, long first, long second, long third, long fourth,
                            long fifth, long sixth) __asm__("syscall");
long forks_syscall(long number, long first, long second, long third, long fourth, long fifth,
                   long sixth)
{
    if (number == SYS_exit_group)
        ending_exit((int)first);
    if (number == SYS_exit && threads_is_only_one())
        return ending_exit_last_thread((int)first);
    if (number == SYS_seccomp || (number == SYS_prctl && (int)first == PR_SET_SECCOMP))
        return call_seccomp(number, first, second, third, fourth, fifth);
    if ((number == SYS_getrlimit || number == SYS_setrlimit || number == SYS_prlimit64) &&
        process.ledger.control)
        return limits_call(number, first, second, third, fourth);
    if (number == SYS_execve)
        return exec_by_path((char *)first, (char **)second, (char **)third);
    if (number == SYS_execveat)
        return exec_at((int)first, (char *)second, (char **)third, (char **)fourth, (int)fifth);
    if (unlikely(!next_syscall))
        tracker_find_next();
    bool is_fork = number == SYS_fork ||
                   (number == SYS_clone && !(first & (CLONE_VM | CLONE_SETTLS)) && !second);
    if (is_fork && begin())
        return finish(true, next_syscall(number, first, second, third, fourth, fifth, sixth));
    return next_syscall(number, first, second, third, fourth, fifth, sixth);
}
