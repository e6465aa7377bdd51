/* Names are those that Memcheck prints, since users' suppressions have them. A width is that of the
 * kernel's own type, or less where the kernel heeds no more. */
#include "engine/buffers/table.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <mqueue.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <utime.h>

#include "engine/buffers/rules.h"

enum {
    UPDATED = BOTH | EVEN_IF_INTERRUPTED,
    REMAINDER = OUT | EVEN_IF_INTERRUPTED | UNLESS_ZERO,
    OF_CHILD = OUT | UNLESS_ZERO,
    RESULT = OUT | NEEDED,
    CREATES = O_CREAT | (O_TMPFILE & ~O_DIRECTORY),
    RING_WAITS = 1, /* IORING_ENTER_GETEVENTS */
};

struct call_row {
    const char *name;
    const struct argument_rule *arguments;
    const struct request_table *requests; /* or NULL */
};

/* clang-format off */
#define CALL(name, ...) [__NR_##name] = {#name, ARGUMENTS(__VA_ARGS__), NULL}
#define BY_REQUEST(name, table, ...) [__NR_##name] = {#name, ARGUMENTS(__VA_ARGS__), &table##_requests}
/* One that the oldest supported headers lack. */
#define LATER(number, name, ...) [number] = {#name, ARGUMENTS(__VA_ARGS__), NULL}

/* Room at argument @at, and the pointer to its length. */
#define SIZED(at, n, length) SHAPED(n, OUT | NOTED, sized), \
                             ONE(length, BOTH, int, IF_GIVEN(at), CALLED(#length "_in"))
#define FD_SET_OF(n) SHAPED(n, BOTH, descriptor_set, COUNTED_BY(0))
#define FD_SETS INT(n), FD_SET_OF(readfds), FD_SET_OF(writefds), FD_SET_OF(exceptfds)
#define NEW_ATTRIBUTE TEXT(name), MANY(value, IN, char), LONG(size), INT(flags)
#define ATTRIBUTE TEXT(name), SOME(value, char), LONG(size)
#define AIO_EVENTS LONG(ctx_id), LONG(min_nr), LONG(nr), \
                   SHAPED(events, OUT, aio_events, COUNTED_BY(2)), TIME(timeout, IN)

static const struct call_row table[] = {
    /* Reading and writing. */
    CALL(read, INT(fd), DATA(buf, OUT), LONG(count)),
    CALL(write, INT(fd), DATA(buf, IN), LONG(count)),
    CALL(pread64, INT(fd), DATA(buf, OUT), LONG(count), LONG(offset)),
    CALL(pwrite64, INT(fd), DATA(buf, IN), LONG(count), LONG(offset)),
    CALL(readv, INT(fd), VECTORS(vector, OUT), INT(count)),
    CALL(writev, INT(fd), VECTORS(vector, IN), INT(count)),
    CALL(preadv, INT(fd), VECTORS(vector, OUT), INT(count), LONG(offset)),
    CALL(pwritev, INT(fd), VECTORS(vector, IN), INT(count), LONG(offset)),
    CALL(preadv2, INT(fd), VECTORS(vector, OUT), INT(count), LONG(offset), IGNORED, INT(flags)),
    CALL(pwritev2, INT(fd), VECTORS(vector, IN), INT(count), LONG(offset), IGNORED, INT(flags)),
    CALL(process_vm_readv, INT(pid), VECTORS(lvec, OUT), INT(liovcnt),
         MANY(rvec, IN, struct iovec), LONG(riovcnt), LONG(flags)),
    CALL(process_vm_writev, INT(pid), VECTORS(lvec, IN), INT(liovcnt),
         SHAPED(rvec, IN | FILLED, remote_vectors), LONG(riovcnt), LONG(flags)),
    CALL(sendfile, INT(out_fd), INT(in_fd), ONE(offset, BOTH, off_t), LONG(count)),
    CALL(splice, INT(fd_in), ONE(off_in, BOTH, off_t), INT(fd_out), ONE(off_out, BOTH, off_t),
         LONG(len), INT(flags)),
    CALL(copy_file_range, INT(fd_in), ONE(off_in, BOTH, off_t), INT(fd_out),
         ONE(off_out, BOTH, off_t), LONG(len), INT(flags)),
    CALL(tee, INT(fd_in), INT(fd_out), LONG(len), INT(flags)),
    CALL(vmsplice, INT(fd), SHAPED(iov, BOTH | MOVED, spliced_vectors), INT(nr_segs), INT(flags)),
    CALL(lseek, INT(fd), LONG(offset), INT(whence)),

    /* Descriptors. */
    BY_REQUEST(ioctl, ioctl, INT(fd), INT(request)),
    BY_REQUEST(fcntl, fcntl, INT(fd), INT(cmd)),
    CALL(close, INT(fd)),
    CALL(close_range, INT(first), INT(last), INT(flags)),
    CALL(dup, INT(oldfd)),
    CALL(dup2, INT(oldfd), INT(newfd)),
    CALL(dup3, INT(oldfd), INT(newfd), INT(flags)),
    CALL(pipe, ONE(filedes, RESULT, int[2])),
    CALL(pipe2, ONE(filedes, RESULT, int[2]), INT(flags)),
    CALL(eventfd, INT(count)),
    CALL(eventfd2, INT(count), INT(flags)),
    CALL(memfd_create, OPTIONAL_TEXT(uname), INT(flags)),
    CALL(memfd_secret, INT(flags)),
    CALL(flock, INT(fd), INT(operation)),
    CALL(fsync, INT(fd)),
    CALL(fdatasync, INT(fd)),
    CALL(sync, NONE),
    CALL(syncfs, INT(fd)),
    CALL(sync_file_range, INT(fd), LONG(offset), LONG(nbytes), INT(flags)),
    CALL(fallocate, INT(fd), INT(mode), LONG(offset), LONG(len)),
    CALL(fadvise64, INT(fd), LONG(offset), LONG(len), INT(advice)),
    CALL(readahead, INT(fd), LONG(offset), LONG(count)),
    LATER(451, cachestat, INT(fd), ONE(cstat_range, IN, uint64_t[2]), ONE(cstat, OUT, uint64_t[5]),
          INT(flags)),

    /* Files and folders. With AT_EMPTY_PATH, some calls take NULL for a path. */
    CALL(open, TEXT(filename), INT(flags), INT(mode, IF(1, CREATES))),
    CALL(openat, INT(dfd), TEXT(filename), INT(flags), INT(mode, IF(2, CREATES))),
    CALL(openat2, INT(dfd), TEXT(filename), MANY(how, IN, char), LONG(size)),
    CALL(creat, TEXT(pathname), INT(mode)),
    CALL(name_to_handle_at, INT(dfd), TEXT(name), SHAPED(handle, BOTH, file_handle),
         SHAPED(mnt_id, OUT, mount_id), INT(flag)),
    CALL(open_by_handle_at, INT(mountdirfd), SHAPED(handle, IN, file_handle), INT(flags)),
    CALL(stat, TEXT(file_name), ONE(buf, RESULT, struct stat)),
    CALL(lstat, TEXT(file_name), ONE(buf, RESULT, struct stat)),
    CALL(fstat, INT(fd), ONE(buf, RESULT, struct stat)),
    CALL(newfstatat, INT(dfd), OPTIONAL_TEXT(file_name), ONE(buf, RESULT, struct stat), INT(flags)),
    /* Rust's library passes NULL for both, to learn whether the kernel has this call. */
    CALL(statx, INT(dirfd), OPTIONAL_TEXT(file_name, CALLED("filename")), INT(flags), INT(mask),
         ONE(buf, OUT, struct statx)),
    CALL(statfs, TEXT(path), ONE(buf, RESULT, struct statfs)),
    CALL(fstatfs, INT(fd), ONE(buf, RESULT, struct statfs)),
    CALL(ustat, INT(dev), ONE(ubuf, OUT, uint64_t[4])),
    CALL(access, TEXT(pathname), INT(mode)),
    CALL(faccessat, INT(dfd), TEXT(pathname), INT(mode)),
    CALL(faccessat2, INT(dfd), TEXT(pathname), INT(mode), INT(flags)),
    CALL(truncate, TEXT(path), LONG(length)),
    CALL(ftruncate, INT(fd), LONG(length)),
    CALL(getdents, INT(fd), SOME(dirp, char), INT(count)),
    CALL(getdents64, INT(fd), SOME(dirp, char), INT(count)),
    CALL(getcwd, SOME(buf, char), LONG(size)),
    CALL(chdir, TEXT(path)),
    CALL(fchdir, INT(fd)),
    CALL(chroot, TEXT(path)),
    CALL(rename, TEXT(oldpath), TEXT(newpath)),
    CALL(renameat, INT(olddfd), TEXT(oldpath), INT(newdfd), TEXT(newpath)),
    CALL(renameat2, INT(olddfd), TEXT(oldpath), INT(newdfd), TEXT(newpath), INT(flags)),
    CALL(mkdir, TEXT(pathname), INT(mode)),
    CALL(mkdirat, INT(dfd), TEXT(pathname), INT(mode)),
    CALL(rmdir, TEXT(pathname)),
    CALL(link, TEXT(oldpath), TEXT(newpath)),
    CALL(linkat, INT(olddfd), TEXT(oldpath), INT(newdfd), TEXT(newpath), INT(flags)),
    CALL(unlink, TEXT(pathname)),
    CALL(unlinkat, INT(dfd), TEXT(pathname), INT(flags)),
    CALL(symlink, TEXT(oldpath), TEXT(newpath)),
    CALL(symlinkat, TEXT(oldpath), INT(newdfd), TEXT(newpath)),
    CALL(readlink, TEXT(path), SOME(buf, char), INT(bufsiz)),
    CALL(readlinkat, INT(dfd), TEXT(path), SOME(buf, char), INT(bufsiz)),
    CALL(umask, INT(mask)),
    CALL(chmod, TEXT(path), INT(mode)),
    CALL(fchmod, INT(fildes), INT(mode)),
    CALL(fchmodat, INT(dfd), TEXT(path), INT(mode)),
    LATER(452, fchmodat2, INT(dfd), TEXT(path), INT(mode), INT(flags)),
    CALL(chown, TEXT(path), INT(owner), INT(group)),
    CALL(lchown, TEXT(path), INT(owner), INT(group)),
    CALL(fchown, INT(fd), INT(owner), INT(group)),
    CALL(fchownat, INT(dfd), TEXT(path), INT(owner), INT(group), INT(flags)),
    /* Only the modes of devices have this bit. */
    CALL(mknod, TEXT(pathname), INT(mode), INT(dev, IF(1, S_IFCHR))),
    CALL(mknodat, INT(dfd), TEXT(pathname), INT(mode), INT(dev, IF(2, S_IFCHR))),
    CALL(utime, TEXT(filename), ONE(buf, IN, struct utimbuf)),
    CALL(utimes, TEXT(filename), ONE(tvp, IN, struct timeval[2])),
    CALL(futimesat, INT(dfd), OPTIONAL_TEXT(filename), ONE(tvp, IN, struct timeval[2])),
    CALL(utimensat, INT(dfd), OPTIONAL_TEXT(filename), SHAPED(tvp, IN, file_times, CALLED("times")),
         INT(flags)),
    LATER(468, file_getattr, INT(dfd), OPTIONAL_TEXT(filename), MANY(attr, OUT, char), LONG(size),
          INT(at_flags)),
    LATER(469, file_setattr, INT(dfd), OPTIONAL_TEXT(filename), MANY(attr, COPIED, char),
          LONG(size), INT(at_flags)),
    CALL(inotify_init, NONE),
    CALL(inotify_init1, INT(flags)),
    CALL(inotify_add_watch, INT(fd), TEXT(path), INT(mask)),
    CALL(inotify_rm_watch, INT(fd), INT(wd)),
    CALL(fanotify_init, INT(flags), INT(event_f_flags)),
    CALL(fanotify_mark, INT(fanotify_fd), INT(flags), LONG(mask), INT(dfd), OPTIONAL_TEXT(path)),

    /* Extended attributes. */
    CALL(setxattr, TEXT(path), NEW_ATTRIBUTE),
    CALL(lsetxattr, TEXT(path), NEW_ATTRIBUTE),
    CALL(fsetxattr, INT(fd), NEW_ATTRIBUTE),
    CALL(getxattr, TEXT(path), ATTRIBUTE),
    CALL(lgetxattr, TEXT(path), ATTRIBUTE),
    CALL(fgetxattr, INT(fd), ATTRIBUTE),
    CALL(listxattr, TEXT(path), SOME(list, char), LONG(size)),
    CALL(llistxattr, TEXT(path), SOME(list, char), LONG(size)),
    CALL(flistxattr, INT(fd), SOME(list, char), LONG(size)),
    CALL(removexattr, TEXT(path), TEXT(name)),
    CALL(lremovexattr, TEXT(path), TEXT(name)),
    CALL(fremovexattr, INT(fd), TEXT(name)),
    LATER(463, setxattrat, INT(dfd), OPTIONAL_TEXT(path), INT(at_flags), TEXT(name),
          SHAPED(args, IN, attribute_value), LONG(size)),
    LATER(464, getxattrat, INT(dfd), OPTIONAL_TEXT(path), INT(at_flags), TEXT(name),
          SHAPED(args, OUT | INDIRECT, attribute_value), LONG(size)),
    LATER(465, listxattrat, INT(dfd), OPTIONAL_TEXT(path), INT(at_flags), SOME(list, char),
          LONG(size)),
    LATER(466, removexattrat, INT(dfd), OPTIONAL_TEXT(path), INT(at_flags), TEXT(name)),

    /* File systems. What mount's last argument points to is each file system's own affair. */
    CALL(mount, OPTIONAL_TEXT(source), TEXT(target), OPTIONAL_TEXT(type), LONG(flags), LONG(data)),
    CALL(umount2, TEXT(path), INT(flags)),
    CALL(pivot_root, TEXT(new_root), TEXT(old_root)),
    CALL(open_tree, INT(dfd), OPTIONAL_TEXT(filename), INT(flags)),
    LATER(467, open_tree_attr, INT(dfd), OPTIONAL_TEXT(filename), INT(flags),
          MANY(attr, IN, char, USES_FIRST(24)), LONG(size)),
    CALL(mount_setattr, INT(dfd), OPTIONAL_TEXT(path), INT(flags),
         MANY(attr, IN, char, USES_FIRST(24)), LONG(size)),
    CALL(move_mount, INT(from_dfd), OPTIONAL_TEXT(from_pathname), INT(to_dfd),
         OPTIONAL_TEXT(to_pathname), INT(flags)),
    CALL(fsopen, OPTIONAL_TEXT(fs_name), INT(flags)),
    BY_REQUEST(fsconfig, fsconfig, INT(fd), INT(cmd)),
    CALL(fsmount, INT(fd), INT(flags), INT(attr_flags)),
    CALL(fspick, INT(dfd), OPTIONAL_TEXT(path), INT(flags)),
    LATER(457, statmount, SHAPED(req, IN, self_sized), SHAPED(buf, OUT, mount_state), LONG(bufsize),
          INT(flags)),
    LATER(458, listmount, SHAPED(req, IN, self_sized), SOME(mnt_ids, uint64_t), LONG(nr_mnt_ids),
          INT(flags)),
    BY_REQUEST(quotactl, quotactl, INT(cmd), OPTIONAL_TEXT(special)),
    BY_REQUEST(quotactl_fd, quotactl_fd, INT(fd), INT(cmd)),
    CALL(sysfs, INT(option), IGNORED, UNKNOWN),
    CALL(swapon, TEXT(path), INT(flags)),
    CALL(swapoff, TEXT(path)),
    CALL(acct, OPTIONAL_TEXT(filename)),

    /* Sockets. */
    CALL(socket, INT(domain), INT(type), INT(protocol)),
    CALL(socketpair, INT(d), INT(type), INT(protocol), ONE(sv, RESULT, int[2])),
    CALL(connect, INT(sockfd), SHAPED(serv_addr, IN, socket_address), INT(addrlen)),
    CALL(bind, INT(sockfd), SHAPED(my_addr, IN, socket_address), INT(addrlen)),
    CALL(listen, INT(s), INT(backlog)),
    CALL(accept, INT(s), SIZED(1, addr, addrlen)),
    CALL(accept4, INT(s), SIZED(1, addr, addrlen), INT(flags)),
    CALL(shutdown, INT(s), INT(how)),
    CALL(getsockname, INT(s), SHAPED(name, OUT | NOTED, sized),
         ONE(namelen, BOTH, int, CALLED("namelen_in"))),
    CALL(getpeername, INT(s), SHAPED(name, OUT | NOTED, sized),
         ONE(namelen, BOTH, int, CALLED("namelen_in"))),
    CALL(setsockopt, INT(s), INT(level), INT(optname), SHAPED(optval, IN, new_option), INT(optlen)),
    CALL(getsockopt, INT(s), INT(level), INT(optname), SHAPED(optval, OUT | NOTED, option),
         ONE(optlen, BOTH | EVEN_IF_FAILED, int)),
    CALL(sendto, INT(s), DATA(msg, IN), LONG(len), INT(flags), SHAPED(to, IN, socket_address),
         INT(tolen, IF_GIVEN(4))),
    CALL(recvfrom, INT(s), SHAPED(buf, RESULT | MOVED, received_data), LONG(len), INT(flags),
         SIZED(4, from, fromlen)),
    CALL(sendmsg, INT(s), SHAPED(msg, IN | MOVED | NEEDED, message), INT(flags)),
    CALL(recvmsg, INT(s), SHAPED(msg, RESULT | INDIRECT | NOTED | MOVED, message), INT(flags)),
    CALL(sendmmsg, INT(s), SHAPED(mmsg, IN | FILLED, messages), INT(vlen), INT(flags)),
    CALL(recvmmsg, INT(s), SHAPED(mmsg, OUT | INDIRECT | NOTED, messages), INT(vlen), INT(flags),
         TIME(timeout, BOTH)),

    /* Waiting for descriptors. */
    CALL(poll, SHAPED(ufds, UPDATED, polls), INT(nfds), INT(timeout)),
    CALL(ppoll, SHAPED(ufds, UPDATED, polls), INT(nfds), TIME(tsp, BOTH | EVEN_IF_FAILED),
         MASK(sigmask, IN), LONG(sigsetsize, IF_GIVEN(3))),
    CALL(select, FD_SETS, ONE(timeout, BOTH | EVEN_IF_FAILED, struct timeval)),
    CALL(pselect6, FD_SETS, TIME(timeout, BOTH | EVEN_IF_FAILED), SHAPED(sig, IN, mask_and_size)),
    CALL(epoll_create, INT(size)),
    CALL(epoll_create1, INT(flags)),
    BY_REQUEST(epoll_ctl, epoll_ctl, INT(epfd), INT(op), INT(fd)),
    CALL(epoll_wait, INT(epfd), SOME(events, struct epoll_event), INT(maxevents), INT(timeout)),
    CALL(epoll_pwait, INT(epfd), SOME(events, struct epoll_event), INT(maxevents), INT(timeout),
         MASK(sigmask, IN), LONG(sigsetsize, IF_GIVEN(4))),
    CALL(epoll_pwait2, INT(epfd), SOME(events, struct epoll_event), INT(maxevents),
         TIME(timeout, IN), MASK(sigmask, IN), LONG(sigsetsize, IF_GIVEN(4))),

    /* Reading and writing in the background. */
    CALL(io_setup, INT(nr_events), ONE(ctxp, BOTH, aio_context_t)),
    CALL(io_destroy, LONG(ctx)),
    CALL(io_submit, LONG(ctx_id), LONG(nr),
         SHAPED(iocbpp, BOTH | NOTED, aio_requests, COUNTED_BY(1))),
    CALL(io_cancel, LONG(ctx_id), LONG(iocb)),
    CALL(io_getevents, AIO_EVENTS),
    CALL(io_pgetevents, AIO_EVENTS, SHAPED(usig, IN, mask_and_size)),
    CALL(io_uring_setup, INT(entries), SHAPED(p, BOTH, ring_parameters)),
    CALL(io_uring_enter, INT(fd), INT(to_submit, .use = IN | NOTED, .shape = shape_ring_requests),
         INT(min_complete, IF(3, RING_WAITS)), INT(flags),
         SHAPED(sig, IN, ring_wait, IF(3, RING_WAITS)), LONG(sigsz, IF_GIVEN(4))),
    BY_REQUEST(io_uring_register, ring_register, INT(fd), INT(opcode)),

    /* Memory. What these calls do to the pages themselves is in services/writes.c. */
    CALL(brk, LONG(end_data_segment)),
    CALL(mmap, LONG(start), LONG(length), INT(prot), INT(flags), INT(fd, UNLESS(3, MAP_ANONYMOUS)),
         LONG(offset)),
    CALL(munmap, LONG(start), LONG(length)),
    CALL(mremap, LONG(old_addr), LONG(old_size), LONG(new_size), INT(flags),
         LONG(new_addr, IF(3, MREMAP_FIXED))),
    CALL(mprotect, LONG(addr), LONG(len), INT(prot)),
    CALL(pkey_mprotect, LONG(addr), LONG(len), INT(prot), INT(pkey)),
    CALL(pkey_alloc, INT(flags), INT(access_rights)),
    CALL(pkey_free, INT(pkey)),
    LATER(462, mseal, LONG(start), LONG(len), LONG(flags)),
    LATER(453, map_shadow_stack, LONG(addr), LONG(size), INT(flags)),
    CALL(remap_file_pages, LONG(start), LONG(size), INT(prot), LONG(pgoff), INT(flags)),
    CALL(msync, LONG(start), LONG(length), INT(flags)),
    CALL(madvise, LONG(start), LONG(length), INT(advice)),
    CALL(process_madvise, INT(pidfd), MANY(vec, IN, struct iovec), LONG(vlen), INT(advice),
         INT(flags)),
    CALL(process_mrelease, INT(pidfd), INT(flags)),
    CALL(mincore, LONG(start), LONG(length), SHAPED(vec, OUT, page_states, COUNTED_BY(1))),
    CALL(mlock, LONG(addr), LONG(len)),
    CALL(mlock2, LONG(addr), LONG(len), INT(flags)),
    CALL(munlock, LONG(addr), LONG(len)),
    CALL(mlockall, INT(flags)),
    CALL(munlockall, NONE),
    CALL(mbind, LONG(start), LONG(len), INT(policy), SHAPED(nodemask, IN, nodes),
         LONG(maxnode, IF_GIVEN(3)), INT(flags)),
    CALL(set_mempolicy, INT(policy), SHAPED(nodemask, IN, nodes), LONG(maxnode, IF_GIVEN(1))),
    CALL(get_mempolicy, ONE(policy, OUT, int), SHAPED(nodemask, OUT, nodes),
         LONG(maxnode, IF_GIVEN(1)), LONG(addr), INT(flags)),
    CALL(set_mempolicy_home_node, LONG(start), LONG(len), LONG(home_node), LONG(flags)),
    CALL(migrate_pages, INT(pid), LONG(maxnode), SHAPED(old_nodes, IN, nodes, COUNTED_BY(1)),
         SHAPED(new_nodes, IN, nodes, COUNTED_BY(1))),
    CALL(move_pages, INT(pid), LONG(nr_pages), MANY(pages, IN, void *, COUNTED_BY(1)),
         MANY(nodes, IN, int, COUNTED_BY(1)),
         MANY(status, OUT | EVEN_IF_FAILED, int, COUNTED_BY(1)), INT(flags)),
    CALL(userfaultfd, INT(flags)),
    CALL(membarrier, INT(cmd), INT(flags), INT(cpu_id, IF(1, 1))),

    /* Time. */
    CALL(nanosleep, TIME(req, IN | NEEDED), TIME(rem, REMAINDER)),
    CALL(clock_nanosleep, INT(clkid), INT(flags), TIME(rqtp, IN | NEEDED),
         TIME(rmtp, REMAINDER, UNLESS(1, TIMER_ABSTIME))),
    /* The kernel goes on with a call by this one only if no handler has run, and then the engine
     * still waits in the first. After a handler it only fails. */
    CALL(restart_syscall, NONE),
    CALL(clock_gettime, INT(clk_id), TIME(tp, RESULT)),
    CALL(clock_settime, INT(clk_id), TIME(tp, IN)),
    CALL(clock_getres, INT(clk_id), TIME(res, OUT)),
    CALL(clock_adjtime, INT(id), SHAPED(buf, BOTH, clock_tuning, CALLED("timex"))),
    CALL(adjtimex, SHAPED(buf, BOTH, clock_tuning, CALLED("timex"))),
    CALL(gettimeofday, ONE(tv, OUT, struct timeval), ONE(tz, OUT, struct timezone)),
    CALL(settimeofday, ONE(tv, IN, struct timeval), ONE(tz, IN, struct timezone)),
    CALL(time, ONE(t, OUT, time_t)),
    CALL(times, ONE(buf, OUT, struct tms)),
    CALL(alarm, INT(seconds)),
    CALL(getitimer, INT(which), ONE(value, RESULT, struct itimerval)),
    CALL(setitimer, INT(which), ONE(value, IN, struct itimerval),
         ONE(ovalue, OUT, struct itimerval)),
    CALL(timer_create, INT(clockid), SHAPED(evp, IN, signal_event), ONE(timerid, RESULT, int)),
    CALL(timer_gettime, INT(timerid), ONE(value, RESULT, struct itimerspec)),
    CALL(timer_settime, INT(timerid), INT(flags), ONE(value, IN, struct itimerspec),
         ONE(ovalue, OUT, struct itimerspec)),
    CALL(timer_getoverrun, INT(timerid)),
    CALL(timer_delete, INT(timerid)),
    CALL(timerfd_create, INT(clockid), INT(flags)),
    CALL(timerfd_gettime, INT(ufd), ONE(curr_value, RESULT, struct itimerspec)),
    CALL(timerfd_settime, INT(ufd), INT(flags),
         ONE(new_value, IN, struct itimerspec, CALLED("utmr")),
         ONE(old_value, OUT, struct itimerspec)),

    /* Signals. */
    CALL(rt_sigaction, INT(signum), SHAPED(act, IN, signal_action),
         ONE(oldact, OUT, struct signal_action), LONG(sigsetsize)),
    CALL(rt_sigprocmask, INT(how, IF_GIVEN(1)), MASK(set, IN), MASK(oldset, OUT), LONG(sigsetsize)),
    CALL(rt_sigreturn, NONE),
    CALL(rt_sigpending, MANY(set, OUT, char), LONG(sigsetsize)),
    CALL(rt_sigsuspend, MASK(mask, IN), LONG(size)),
    CALL(rt_sigtimedwait, MASK(set, IN), ONE(info, OUT, siginfo_t), TIME(timeout, IN),
         LONG(sigsetsize)),
    CALL(rt_sigqueueinfo, INT(pid), INT(sig), SHAPED(uinfo, IN, sent_signal)),
    CALL(rt_tgsigqueueinfo, INT(tgid), INT(pid), INT(sig), SHAPED(uinfo, IN, sent_signal)),
    CALL(pidfd_send_signal, INT(pidfd), INT(sig), SHAPED(info, IN, sent_signal), INT(flags)),
    CALL(sigaltstack, SHAPED(ss, IN, signal_stack), ONE(oss, OUT, stack_t)),
    CALL(signalfd, INT(fd), MASK(sigmask, IN), LONG(sigsetsize)),
    CALL(signalfd4, INT(fd), MASK(sigmask, IN), LONG(sigsetsize), INT(flags)),
    CALL(kill, INT(pid), INT(signal)),
    CALL(tkill, INT(tid), INT(sig)),
    CALL(tgkill, INT(tgid), INT(tid), INT(sig)),
    CALL(pause, NONE),

    /* Processes and threads. linux/clone.c tells of the IDs that are stored. */
    CALL(fork, NONE),
    CALL(vfork, NONE),
    CALL(clone, INT(flags), LONG(child_stack),
         ONE(parent_tidptr, ROOM, int, IF(0, CLONE_PARENT_SETTID | CLONE_PIDFD)),
         ONE(child_tidptr, ROOM, int, IF(0, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)),
         LONG(tlsinfo, IF(0, CLONE_SETTLS))),
    CALL(clone3, SHAPED(cl_args, IN, clone_arguments), LONG(size)),
    CALL(execve, TEXT(filename), SHAPED(argv, IN, texts), SHAPED(envp, IN, texts)),
    CALL(execveat, INT(fd), TEXT(filename), SHAPED(argv, IN, texts), SHAPED(envp, IN, texts),
         INT(flags)),
    CALL(exit, INT(status)),
    CALL(exit_group, INT(status)),
    CALL(wait4, INT(pid), ONE(status, OF_CHILD, int), INT(options),
         ONE(rusage, OF_CHILD, struct rusage)),
    CALL(waitid, INT(which), INT(pid, IF(0, INT32_MAX)), SHAPED(infop, OUT, child_state),
         INT(options), ONE(ru, OUT, struct rusage)),
    CALL(pidfd_open, INT(pid), INT(flags)),
    CALL(pidfd_getfd, INT(pidfd), INT(fd), INT(flags)),
    CALL(kcmp, INT(pid1), INT(pid2), INT(type), INT(idx1, UNLESS(2, INT32_MAX)),
         INT(idx2, UNLESS(2, INT32_MAX))),
    CALL(unshare, INT(flags)),
    CALL(setns, INT(fd), INT(nstype)),
    LATER(470, listns, SHAPED(req, COPIED, self_sized), SOME(ns_ids, uint64_t), LONG(nr_ns_ids),
          INT(flags)),
    CALL(personality, INT(persona)),
    BY_REQUEST(prctl, prctl, INT(option)),
    BY_REQUEST(arch_prctl, arch_prctl, INT(option)),
    BY_REQUEST(modify_ldt, modify_ldt, INT(func)),
    BY_REQUEST(ptrace, ptrace, INT(request)),
    CALL(set_tid_address, LONG(tidptr)),
    CALL(set_robust_list, LONG(head), LONG(len)),
    CALL(get_robust_list, INT(pid), ONE(head_ptr, OUT, void *), ONE(len_ptr, OUT, size_t)),
    CALL(rseq, LONG(rseq), INT(rseq_len), INT(flags), INT(sig)),
    LATER(471, rseq_slice_yield, NONE),
    BY_REQUEST(futex, futex, NONE),
    CALL(futex_waitv, SHAPED(waiters, IN, futex_waiters), INT(nr_futexes), INT(flags),
         TIME(timeout, IN), INT(clockid, IF_GIVEN(3))),
    LATER(454, futex_wake, LONG(uaddr), LONG(mask), INT(nr), INT(flags)),
    LATER(455, futex_wait, ONE(uaddr, IN, int), LONG(val), LONG(mask), INT(flags),
          TIME(timeout, IN), INT(clockid, IF_GIVEN(4))),
    LATER(456, futex_requeue, ONE(waiters, IN, struct futex_waitv[2]), INT(flags), INT(nr_wake),
          INT(nr_requeue)),

    /* Scheduling and limits. */
    CALL(sched_yield, NONE),
    CALL(sched_setparam, INT(pid), ONE(p, IN, int)),
    CALL(sched_getparam, INT(pid), ONE(p, OUT, int)),
    CALL(sched_setscheduler, INT(pid), INT(policy), ONE(p, IN, int)),
    CALL(sched_getscheduler, INT(pid)),
    CALL(sched_get_priority_max, INT(policy)),
    CALL(sched_get_priority_min, INT(policy)),
    CALL(sched_rr_get_interval, INT(pid), TIME(tp, OUT)),
    /* The policy decides which fields matter after the size, itself and the flags. */
    CALL(sched_setattr, INT(pid),
         SHAPED(p, IN | FILLED, self_sized, .bytes = 48, USES_FIRST(16), CALLED("attr")),
         INT(flags)),
    CALL(sched_getattr, INT(pid), MANY(p, OUT, char), INT(size), INT(flags)),
    CALL(sched_getaffinity, INT(pid), INT(len), SOME(mask, char, COUNTED_BY(1))),
    CALL(sched_setaffinity, INT(pid), INT(len), MANY(mask, IN, char, COUNTED_BY(1))),
    CALL(getcpu, ONE(cpu, OUT, int), ONE(node, OUT, int)),
    CALL(getpriority, INT(which), INT(who)),
    CALL(setpriority, INT(which), INT(who), INT(prio)),
    CALL(ioprio_get, INT(which), INT(who)),
    CALL(ioprio_set, INT(which), INT(who), INT(ioprio)),
    CALL(getrusage, INT(who), ONE(usage, RESULT, struct rusage)),
    CALL(getrlimit, INT(resource), ONE(rlim, RESULT, struct rlimit)),
    CALL(setrlimit, INT(resource), ONE(rlim, IN, struct rlimit)),
    CALL(prlimit64, INT(pid), INT(resource), ONE(new_rlim, IN, struct rlimit),
         ONE(old_rlim, OUT, struct rlimit)),

    /* Identities and rights. */
    CALL(getpid, NONE),
    CALL(getppid, NONE),
    CALL(gettid, NONE),
    CALL(getpgrp, NONE),
    CALL(getpgid, INT(pid)),
    CALL(setpgid, INT(pid), INT(pgid)),
    CALL(getsid, INT(pid)),
    CALL(setsid, NONE),
    CALL(getuid, NONE),
    CALL(geteuid, NONE),
    CALL(getgid, NONE),
    CALL(getegid, NONE),
    CALL(setuid, INT(uid)),
    CALL(setgid, INT(gid)),
    CALL(setfsuid, INT(uid)),
    CALL(setfsgid, INT(gid)),
    CALL(setreuid, INT(ruid), INT(euid)),
    CALL(setregid, INT(rgid), INT(egid)),
    CALL(setresuid, INT(ruid), INT(euid), INT(suid)),
    CALL(setresgid, INT(rgid), INT(egid), INT(sgid)),
    CALL(getresuid, ONE(ruid, OUT, uid_t), ONE(euid, OUT, uid_t), ONE(suid, OUT, uid_t)),
    CALL(getresgid, ONE(rgid, OUT, gid_t), ONE(egid, OUT, gid_t), ONE(sgid, OUT, gid_t)),
    CALL(getgroups, INT(size), SOME(list, gid_t, COUNTED_BY(0))),
    CALL(setgroups, INT(size), MANY(list, IN, gid_t, COUNTED_BY(0))),
    CALL(capget, SHAPED(header, IN | FILLED, capability_header), SHAPED(data, OUT, capabilities)),
    CALL(capset, SHAPED(header, IN | FILLED, capability_header), SHAPED(data, IN, capabilities)),
    CALL(add_key, OPTIONAL_TEXT(type), OPTIONAL_TEXT(description), MANY(payload, IN, char),
         LONG(plen), INT(keyring)),
    CALL(request_key, OPTIONAL_TEXT(type), OPTIONAL_TEXT(description), OPTIONAL_TEXT(callout_info),
         INT(keyring)),
    BY_REQUEST(keyctl, keyctl, INT(option)),
    BY_REQUEST(seccomp, seccomp, INT(operation), INT(flags)),
    CALL(landlock_create_ruleset, MANY(attr, IN, char), LONG(size), INT(flags)),
    BY_REQUEST(landlock_add_rule, landlock, INT(ruleset_fd), INT(rule_type)),
    CALL(landlock_restrict_self, INT(ruleset_fd), INT(flags)),
    LATER(459, lsm_get_self_attr, INT(attr), SHAPED(ctx, OUT | NOTED, sized),
          ONE(size, BOTH | EVEN_IF_FAILED, int), INT(flags)),
    LATER(460, lsm_set_self_attr, INT(attr), MANY(ctx, COPIED, char), INT(size), INT(flags)),
    LATER(461, lsm_list_modules, SHAPED(ids, OUT | NOTED, sized),
          ONE(size, BOTH | EVEN_IF_FAILED, int), INT(flags)),

    /* System V's and POSIX's ways between processes. */
    CALL(semget, INT(key), INT(nsems), INT(semflg)),
    CALL(semop, INT(semid), MANY(sops, IN, struct sembuf), INT(nsoops)),
    CALL(semtimedop, INT(semid), MANY(sops, IN, struct sembuf), INT(nsoops), TIME(timeout, IN)),
    BY_REQUEST(semctl, semctl, INT(semid)),
    CALL(shmget, INT(key), LONG(size), INT(shmflg)),
    CALL(shmat, INT(shmid), LONG(shmaddr), INT(shmflg)),
    CALL(shmdt, LONG(shmaddr)),
    BY_REQUEST(shmctl, shmctl, INT(shmid), INT(cmd)),
    CALL(msgget, INT(key), INT(msgflg)),
    CALL(msgsnd, INT(msqid), SHAPED(msgp, IN | NEEDED, queued_message), LONG(msgsz), INT(msgflg)),
    CALL(msgrcv, INT(msqid), SHAPED(msgp, RESULT, queued_message), LONG(msgsz), LONG(msgtyp),
         INT(msgflg)),
    BY_REQUEST(msgctl, msgctl, INT(msqid), INT(cmd)),
    CALL(mq_open, TEXT(name), INT(oflag), INT(mode, IF(1, O_CREAT)),
         SHAPED(attr, IN, queue_limits, IF(1, O_CREAT))),
    CALL(mq_unlink, TEXT(name)),
    CALL(mq_timedsend, INT(mqdes), MANY(msg_ptr, IN | NEEDED, char), LONG(msg_len), INT(msg_prio),
         TIME(abs_timeout, IN)),
    CALL(mq_timedreceive, INT(mqdes), DATA(msg_ptr, OUT), LONG(msg_len), ONE(msg_prio, OUT, int),
         TIME(abs_timeout, IN)),
    CALL(mq_notify, INT(mqdes), SHAPED(notification, IN, signal_event)),
    CALL(mq_getsetattr, INT(mqdes),
         ONE(mqstat, IN, struct mq_attr, USES_FIRST(sizeof(long)), CALLED("mqstat->mq_flags")),
         ONE(omqstat, OUT, struct mq_attr)),

    /* The machine and the kernel. */
    CALL(uname, ONE(buf, RESULT, struct utsname)),
    CALL(sysinfo, ONE(info, RESULT, struct sysinfo)),
    CALL(getrandom, SOME(buf, char), LONG(count), INT(flags)),
    CALL(sethostname, MANY(name, IN, char), INT(len)),
    CALL(setdomainname, MANY(name, IN, char), INT(len)),
    BY_REQUEST(syslog, syslog, INT(type)),
    BY_REQUEST(bpf, bpf, INT(cmd)),
    CALL(perf_event_open, SHAPED(attr, IN | FILLED, event_attributes, .bytes = PERF_ATTR_SIZE_VER0),
         INT(pid), INT(cpu), INT(group_fd), INT(flags)),
    CALL(iopl, INT(level)),
    CALL(ioperm, LONG(from), LONG(num), INT(turn_on)),
    CALL(vhangup, NONE),
    CALL(reboot, INT(magic1), INT(magic2), INT(cmd)),
    CALL(init_module, MANY(umod, IN, char), LONG(len), OPTIONAL_TEXT(uargs)),
    CALL(finit_module, INT(fd), OPTIONAL_TEXT(params), INT(flags)),
    CALL(delete_module, TEXT(name_user), INT(flags)),
    CALL(kexec_load, LONG(entry), LONG(nr_segments), MANY(segments, IN, uint64_t[4], COUNTED_BY(1)),
         LONG(flags)),
    CALL(kexec_file_load, INT(kernel_fd), INT(initrd_fd), LONG(cmdline_len),
         MANY(cmdline, IN, char, COUNTED_BY(2)), LONG(flags)),
    CALL(lookup_dcookie, LONG(cookie), SOME(buf, char), LONG(len)),
    LATER(335, uretprobe, NONE),
    LATER(336, uprobe, NONE),

    /* No supported kernel has these for x86-64, so they fail whatever their arguments are. */
    CALL(uselib, NONE),
    CALL(_sysctl, NONE),
    CALL(create_module, NONE),
    CALL(get_kernel_syms, NONE),
    CALL(query_module, NONE),
    CALL(nfsservctl, NONE),
    CALL(getpmsg, NONE),
    CALL(putpmsg, NONE),
    CALL(afs_syscall, NONE),
    CALL(tuxcall, NONE),
    CALL(security, NONE),
    CALL(vserver, NONE),
    CALL(set_thread_area, NONE),
    CALL(get_thread_area, NONE),
    CALL(epoll_ctl_old, NONE),
    CALL(epoll_wait_old, NONE),
};
/* clang-format on */

static const struct argument_rule *find_request(const struct request_table *requests,
                                                const struct system_call *call)
{
    uint32_t request = call->arguments[requests->selector] & ~requests->ignored_bits;
    for (size_t i = 0; i < requests->count; i++)
        if (requests->rows[i].request == request)
            return requests->rows[i].arguments;
    return requests->otherwise;
}

static void add_arguments(struct call_rules *rules, const struct argument_rule *rule)
{
    while (rule->name && rules->count < ARRAY_COUNT(rules->arguments))
        rules->arguments[rules->count++] = rule++;
}

void table_find(const struct system_call *call, struct call_rules *out)
{
    out->count = 0;
    out->name = (unsigned long)call->number < ARRAY_COUNT(table) ? table[call->number].name : NULL;
    if (!out->name)
        return;
    const struct call_row *row = &table[call->number];
    add_arguments(out, row->arguments);
    if (row->requests)
        add_arguments(out, find_request(row->requests, call));
}
