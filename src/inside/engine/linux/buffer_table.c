#include "engine/linux/buffer_table.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <time.h>

#include "engine/thread.h"

enum {
    IN = KERNEL_READS,
    OUT = KERNEL_WRITES,
    BOTH = IN | OUT,
    UPDATED = BOTH | WRITES_IF_INTERRUPTED,
    REMAINDER = OUT | WRITES_IF_INTERRUPTED | WRITES_UNLESS_ZERO,
    OF_CHILD = OUT | WRITES_UNLESS_ZERO,
};

/* clang-format off */
#define CALL(name, ...) [SYS_##name] = {#name, {__VA_ARGS__}}
#define TEXT(at, name) {#name, at, EXTENT_TEXT, IN, 0, 0}
#define ONE(at, name, use, type) {#name, at, EXTENT_FIXED, use, 0, sizeof(type)}
#define MANY(at, name, use, type, counter) {#name, at, EXTENT_COUNTED, use, counter, sizeof(type)}
#define SOME(at, name, use, type, counter) {#name, at, EXTENT_RETURNED, use, counter, sizeof(type)}
#define DATA(at, name, use) SOME(at, name, use, char, (at) + 1)
#define SHAPED(at, name, use, extent) {#name, at, EXTENT_##extent, use, (at) + 1, 0}
#define SIZED(at, name, length) SHAPED(at, name, OUT, POINTED), ONE((at) + 1, length, BOTH, int)
#define FD_SETS SHAPED(1, readfds, BOTH, BITS), SHAPED(2, writefds, BOTH, BITS), \
                SHAPED(3, exceptfds, BOTH, BITS)
#define POLLS {"ufds", 0, EXTENT_POLLS, UPDATED, 1, sizeof(struct pollfd)}
#define MASK(at, name, use) ONE(at, name, use, uint64_t)
#define TIME(at, name, use) ONE(at, name, use, struct timespec)

static const struct call_rules table[] = {
    CALL(read, DATA(1, buf, OUT)),
    CALL(write, DATA(1, buf, IN)),
    CALL(pread64, DATA(1, buf, OUT)),
    CALL(pwrite64, DATA(1, buf, IN)),
    CALL(readv, SHAPED(1, vector, OUT, VECTORS)),
    CALL(writev, SHAPED(1, vector, IN, VECTORS)),
    CALL(preadv, SHAPED(1, vector, OUT, VECTORS)),
    CALL(pwritev, SHAPED(1, vector, IN, VECTORS)),
    CALL(preadv2, SHAPED(1, vector, OUT, VECTORS)),
    CALL(pwritev2, SHAPED(1, vector, IN, VECTORS)),
    CALL(process_vm_readv, SHAPED(1, lvec, OUT, VECTORS)),
    CALL(process_vm_writev, SHAPED(1, lvec, IN, VECTORS)),
    CALL(sendfile, ONE(2, offset, BOTH, off_t)),
    CALL(splice, ONE(1, off_in, BOTH, off_t), ONE(3, off_out, BOTH, off_t)),
    CALL(copy_file_range, ONE(1, off_in, BOTH, off_t), ONE(3, off_out, BOTH, off_t)),
    CALL(ioctl, SHAPED(2, arg, BOTH, IOCTL)),
    CALL(pipe, ONE(0, filedes, OUT, int[2])),
    CALL(pipe2, ONE(0, filedes, OUT, int[2])),

    CALL(open, TEXT(0, filename)),
    CALL(openat, TEXT(1, filename)),
    CALL(openat2, TEXT(1, filename), MANY(2, how, IN, char, 3)),
    CALL(creat, TEXT(0, pathname)),
    CALL(stat, TEXT(0, file_name), ONE(1, buf, OUT, struct stat)),
    CALL(lstat, TEXT(0, file_name), ONE(1, buf, OUT, struct stat)),
    CALL(fstat, ONE(1, buf, OUT, struct stat)),
    CALL(newfstatat, TEXT(1, file_name), ONE(2, buf, OUT, struct stat)),
    CALL(statx, TEXT(1, file_name), ONE(4, buf, OUT, struct statx)),
    CALL(statfs, TEXT(0, path), ONE(1, buf, OUT, struct statfs)),
    CALL(fstatfs, ONE(1, buf, OUT, struct statfs)),
    CALL(access, TEXT(0, pathname)),
    CALL(faccessat, TEXT(1, pathname)),
    CALL(faccessat2, TEXT(1, pathname)),
    CALL(truncate, TEXT(0, path)),
    CALL(getdents, DATA(1, dirp, OUT)),
    CALL(getdents64, DATA(1, dirp, OUT)),
    CALL(getcwd, DATA(0, buf, OUT)),
    CALL(chdir, TEXT(0, path)),
    CALL(chroot, TEXT(0, path)),
    CALL(rename, TEXT(0, oldpath), TEXT(1, newpath)),
    CALL(renameat, TEXT(1, oldpath), TEXT(3, newpath)),
    CALL(renameat2, TEXT(1, oldpath), TEXT(3, newpath)),
    CALL(mkdir, TEXT(0, pathname)),
    CALL(mkdirat, TEXT(1, pathname)),
    CALL(rmdir, TEXT(0, pathname)),
    CALL(link, TEXT(0, oldpath), TEXT(1, newpath)),
    CALL(linkat, TEXT(1, oldpath), TEXT(3, newpath)),
    CALL(unlink, TEXT(0, pathname)),
    CALL(unlinkat, TEXT(1, pathname)),
    CALL(symlink, TEXT(0, oldpath), TEXT(1, newpath)),
    CALL(symlinkat, TEXT(0, oldpath), TEXT(2, newpath)),
    CALL(readlink, TEXT(0, path), DATA(1, buf, OUT)),
    CALL(readlinkat, TEXT(1, path), DATA(2, buf, OUT)),
    CALL(chmod, TEXT(0, path)),
    CALL(fchmodat, TEXT(1, path)),
    CALL(chown, TEXT(0, path)),
    CALL(lchown, TEXT(0, path)),
    CALL(fchownat, TEXT(1, path)),
    CALL(mknod, TEXT(0, pathname)),
    CALL(mknodat, TEXT(1, pathname)),
    CALL(utimes, TEXT(0, filename), ONE(1, tvp, IN, struct timeval[2])),
    CALL(utimensat, TEXT(1, filename), ONE(2, tvp, IN, struct timespec[2])),
    CALL(memfd_create, TEXT(0, uname)),
    CALL(inotify_add_watch, TEXT(1, path)),
    CALL(setxattr, TEXT(0, path), TEXT(1, name), MANY(2, value, IN, char, 3)),
    CALL(lsetxattr, TEXT(0, path), TEXT(1, name), MANY(2, value, IN, char, 3)),
    CALL(fsetxattr, TEXT(1, name), MANY(2, value, IN, char, 3)),
    CALL(getxattr, TEXT(0, path), TEXT(1, name), DATA(2, value, OUT)),
    CALL(lgetxattr, TEXT(0, path), TEXT(1, name), DATA(2, value, OUT)),
    CALL(fgetxattr, TEXT(1, name), DATA(2, value, OUT)),
    CALL(listxattr, TEXT(0, path), DATA(1, list, OUT)),
    CALL(llistxattr, TEXT(0, path), DATA(1, list, OUT)),
    CALL(flistxattr, DATA(1, list, OUT)),

    CALL(connect, MANY(1, serv_addr, IN, char, 2)),
    CALL(bind, MANY(1, my_addr, IN, char, 2)),
    CALL(accept, SIZED(1, addr, addrlen)),
    CALL(accept4, SIZED(1, addr, addrlen)),
    CALL(getsockname, SIZED(1, name, namelen)),
    CALL(getpeername, SIZED(1, name, namelen)),
    CALL(socketpair, ONE(3, sv, OUT, int[2])),
    CALL(setsockopt, MANY(3, optval, IN, char, 4)),
    CALL(getsockopt, SIZED(3, optval, optlen)),
    CALL(sendto, DATA(1, msg, IN), MANY(4, to, IN, char, 5)),
    CALL(recvfrom, DATA(1, buf, OUT), SIZED(4, from, fromlen)),
    CALL(sendmsg, SHAPED(1, msg, IN, MESSAGE)),
    CALL(recvmsg, SHAPED(1, msg, OUT, MESSAGE)),

    CALL(poll, POLLS),
    CALL(ppoll, POLLS, TIME(2, tsp, UPDATED), MASK(3, sigmask, IN)),
    CALL(select, FD_SETS, ONE(4, timeout, UPDATED, struct timeval)),
    CALL(pselect6, FD_SETS, TIME(4, timeout, UPDATED)),
    CALL(epoll_ctl, ONE(3, event, IN, struct epoll_event)),
    CALL(epoll_wait, SOME(1, events, OUT, struct epoll_event, 2)),
    CALL(epoll_pwait, SOME(1, events, OUT, struct epoll_event, 2), MASK(4, sigmask, IN)),

    CALL(nanosleep, TIME(0, req, IN), TIME(1, rem, REMAINDER)),
    CALL(clock_nanosleep, TIME(2, rqtp, IN), TIME(3, rmtp, REMAINDER)),
    CALL(clock_gettime, TIME(1, tp, OUT)),
    CALL(clock_getres, TIME(1, res, OUT)),
    CALL(gettimeofday, ONE(0, tv, OUT, struct timeval), ONE(1, tz, OUT, struct timezone)),
    CALL(time, ONE(0, t, OUT, time_t)),
    CALL(times, ONE(0, buf, OUT, struct tms)),
    CALL(getitimer, ONE(1, value, OUT, struct itimerval)),
    CALL(setitimer, ONE(1, value, IN, struct itimerval), ONE(2, ovalue, OUT, struct itimerval)),
    CALL(timer_gettime, ONE(1, value, OUT, struct itimerspec)),
    CALL(timer_settime, ONE(2, value, IN, struct itimerspec), ONE(3, ovalue, OUT, struct itimerspec)),
    CALL(timerfd_gettime, ONE(1, curr_value, OUT, struct itimerspec)),
    CALL(timerfd_settime, ONE(2, new_value, IN, struct itimerspec),
         ONE(3, old_value, OUT, struct itimerspec)),

    CALL(rt_sigaction, ONE(1, act, IN, struct signal_action),
         ONE(2, oldact, OUT, struct signal_action)),
    CALL(rt_sigprocmask, MASK(1, set, IN), MASK(2, oldset, OUT)),
    CALL(rt_sigpending, MASK(0, set, OUT)),
    CALL(rt_sigsuspend, MASK(0, mask, IN)),
    CALL(rt_sigtimedwait, MASK(0, set, IN), ONE(1, info, OUT, siginfo_t), TIME(2, timeout, IN)),
    CALL(sigaltstack, ONE(0, ss, IN, stack_t), ONE(1, oss, OUT, stack_t)),
    CALL(signalfd4, MASK(1, sigmask, IN)),

    CALL(execve, TEXT(0, filename), SHAPED(1, argv, IN, TEXTS), SHAPED(2, envp, IN, TEXTS)),
    CALL(execveat, TEXT(1, filename), SHAPED(2, argv, IN, TEXTS), SHAPED(3, envp, IN, TEXTS)),
    CALL(wait4, ONE(1, status, OF_CHILD, int), ONE(3, rusage, OF_CHILD, struct rusage)),
    CALL(waitid, ONE(2, infop, OUT, siginfo_t), ONE(4, ru, OUT, struct rusage)),
    CALL(uname, ONE(0, buf, OUT, struct utsname)),
    CALL(sysinfo, ONE(0, info, OUT, struct sysinfo)),
    CALL(getrandom, DATA(0, buf, OUT)),
    CALL(getrusage, ONE(1, usage, OUT, struct rusage)),
    CALL(getrlimit, ONE(1, rlim, OUT, struct rlimit)),
    CALL(setrlimit, ONE(1, rlim, IN, struct rlimit)),
    CALL(prlimit64, ONE(2, new_rlim, IN, struct rlimit), ONE(3, old_rlim, OUT, struct rlimit)),
    CALL(getgroups, SOME(1, list, OUT, gid_t, 0)),
    CALL(setgroups, MANY(1, list, IN, gid_t, 0)),
    CALL(getresuid, ONE(0, ruid, OUT, uid_t), ONE(1, euid, OUT, uid_t), ONE(2, suid, OUT, uid_t)),
    CALL(getresgid, ONE(0, rgid, OUT, gid_t), ONE(1, egid, OUT, gid_t), ONE(2, sgid, OUT, gid_t)),
    CALL(sched_getaffinity, SOME(2, mask, OUT, char, 1)),
    CALL(sched_setaffinity, MANY(2, mask, IN, char, 1)),
};
/* clang-format on */

const struct call_rules *buffer_table_find(long number)
{
    return (unsigned long)number < ARRAY_COUNT(table) && table[number].name ? &table[number] : NULL;
}
