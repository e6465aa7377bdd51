/* Makes system calls correctly, with every byte unset that may be, and branches on what they write.
 * With the argument "wrong" it then runs each case again for each of its NEEDED values, with just
 * that one unset, and prints the call and the parameter that must be reported.
 *
 * Under the probe of tests/probes/buffers.c, which sees no instruction, it keeps the map of set
 * bytes itself, and leaves out the values that are passed in registers. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <valgrind/memcheck.h>

#include "small_ring.h"

enum {
    BYTES = 16384
};

static _Alignas(64) char arena[BYTES];
static bool is_set[BYTES], is_probed;
static size_t taken;
static int spoiled = -1, values_seen, pair[2], file;
static const char *current;
static volatile int branches;

__attribute__((noipa)) bool follow_arena(char *start, long bytes, bool *map)
{
    return false;
}

static void note(const volatile void *address, size_t bytes, bool are_set)
{
    if ((size_t)((char *)address - arena) < BYTES)
        memset(is_set + ((char *)address - arena), are_set, bytes);
    if (!are_set)
        VALGRIND_MAKE_MEM_UNDEFINED(address, bytes);
}

/* Zeros that count as never written. */
static void *fresh(size_t bytes)
{
    char *start = memset(arena + taken, 0, bytes);
    taken += (bytes + 63) & -64;
    note(start, bytes, false);
    return start;
}

static void need(const volatile void *address, size_t bytes, const char *call, const char *name)
{
    if ((is_probed && (size_t)((char *)address - arena) >= BYTES) || values_seen++ != spoiled)
        return;
    note(address, bytes, false);
    printf("%s %s %s\n", current, call, name);
}

static void branch_on(const void *address, size_t bytes)
{
    for (const char *byte = address; byte < (const char *)address + bytes; byte++) {
        if (is_probed && !is_set[byte - arena])
            printf("%s branches on unset byte %td\n", current, byte - (const char *)address);
        if (*byte)
            branches++;
    }
}

#define NEW(type, name) __typeof__(type) *name = fresh(sizeof *name)
#define SET(place, value) ((place) = (value), note(&(place), sizeof(place), true))
#define NEEDED(place, value, call, name) \
    (SET(place, value), need(&(place), sizeof(place), call, name))
#define BRANCH_ON(place) branch_on(&(place), sizeof(place))
#define IGNORED (*(long *)fresh(sizeof(long)))

static char *text(const char *value, const char *call, const char *name)
{
    char *copy = strcpy(fresh(64), value);
    note(copy, strlen(value) + 1, true);
    need(copy + 1, 1, call, name);
    return copy;
}

static void plain_data(void)
{
    volatile int fd;
    volatile size_t count;
    NEEDED(fd, pair[1], "write", "fd");
    NEEDED(count, 5, "write", "count");
    write(fd, text("hello", "write", "buf"), count);
    char *buffer = fresh(64);
    branch_on(buffer, read(pair[0], buffer, 64));
}

static void paths(void)
{
    volatile int mode;
    NEW(struct stat, status);
    close(syscall(SYS_openat, AT_FDCWD, text("file", "openat", "filename"), O_RDONLY, IGNORED));
    NEEDED(mode, 0600, "open", "mode");
    close(syscall(SYS_open, "file", O_RDONLY | O_CREAT, mode));
    syscall(SYS_stat, text("file", "stat", "file_name"), status);
    BRANCH_ON(*status);
}

static void vectors(void)
{
    struct iovec *parts = fresh(3 * sizeof *parts);
    SET(parts[0].iov_base, text("ab", "writev", "vector[0]"));
    NEEDED(parts[0].iov_len, 2, "writev", "vector");
    SET(parts[1].iov_len, 0);
    SET(parts[2].iov_base, text("cde", "writev", "vector[2]"));
    SET(parts[2].iov_len, 3);
    writev(pair[1], parts, 3);
    SET(parts[0].iov_base, fresh(2));
    SET(parts[0].iov_len, 2);
    SET(parts[2].iov_base, fresh(3));
    readv(pair[0], parts, 3);
    branch_on(parts[0].iov_base, 2);
    branch_on(parts[2].iov_base, 3);
}

static void unix_address(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    NEW(struct sockaddr_un, address);
    NEEDED(address->sun_family, AF_UNIX, "bind", "my_addr.sa_family");
    NEEDED(address->sun_path[0], 's', "bind", "my_addr.sun_path");
    SET(address->sun_path[1], 0);
    bind(fd, (void *)address, sizeof *address);
    NEW(struct sockaddr_un, name);
    NEW(socklen_t, length);
    NEEDED(*length, sizeof *name, "getsockname", "namelen_in");
    getsockname(fd, (void *)name, length);
    branch_on(name, *length);
    close(fd);
    unlink("s");
}

static void loopback_address(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    NEW(struct sockaddr_in, address);
    SET(address->sin_family, AF_INET);
    NEEDED(address->sin_port, 0, "bind", "my_addr.sin_port");
    NEEDED(address->sin_addr.s_addr, htonl(INADDR_LOOPBACK), "bind", "my_addr.sin_addr");
    bind(fd, (void *)address, sizeof *address);
    close(fd);
}

static void messages(void)
{
    NEW(struct msghdr, sent);
    NEW(struct iovec, part);
    struct cmsghdr *control = fresh(CMSG_SPACE(sizeof(int)));
    SET(part->iov_base, text("hello", "sendmsg", "msg.msg_iov[0]"));
    NEEDED(part->iov_len, 5, "sendmsg", "msg.msg_iov");
    SET(control->cmsg_len, CMSG_LEN(sizeof(int)));
    SET(control->cmsg_level, SOL_SOCKET);
    SET(control->cmsg_type, SCM_RIGHTS);
    NEEDED(*(int *)CMSG_DATA(control), file, "sendmsg", "msg.msg_control");
    NEEDED(sent->msg_name, NULL, "sendmsg", "msg");
    SET(sent->msg_iov, part);
    SET(sent->msg_iovlen, 1);
    SET(sent->msg_control, control);
    SET(sent->msg_controllen, CMSG_SPACE(sizeof(int)));
    sendmsg(pair[1], sent, 0);
    SET(part->iov_base, fresh(5));
    SET(part->iov_len, 5);
    SET(sent->msg_name, NULL);
    SET(sent->msg_control, control = fresh(64));
    NEEDED(sent->msg_controllen, 64, "recvmsg", "msg");
    recvmsg(pair[0], sent, 0);
    BRANCH_ON(sent->msg_flags);
    branch_on(part->iov_base, 5);
    branch_on(control, control->cmsg_len);
    close(*(int *)CMSG_DATA(control));
}

static void many_messages(void)
{
    struct mmsghdr *list = fresh(2 * sizeof *list);
    struct iovec *parts = fresh(2 * sizeof *parts);
    SET(parts[0].iov_base, "one");
    SET(parts[1].iov_base, text("two", "sendmmsg", "mmsg[1].msg_hdr.msg_iov[0]"));
    for (int i = 0; i < 2; i++) {
        SET(parts[i].iov_len, 3);
        SET(list[i].msg_hdr.msg_name, NULL);
        SET(list[i].msg_hdr.msg_iov, &parts[i]);
        SET(list[i].msg_hdr.msg_iovlen, 1);
        SET(list[i].msg_hdr.msg_control, NULL);
        SET(list[i].msg_hdr.msg_controllen, 0);
    }
    sendmmsg(pair[1], list, 2, 0);
    BRANCH_ON(list[1].msg_len);
    note(&list[1].msg_len, sizeof list[1].msg_len, false);
    SET(parts[0].iov_base, fresh(3));
    SET(parts[1].iov_base, fresh(3));
    recvmmsg(pair[0], list, 2, 0, NULL);
    BRANCH_ON(list[1].msg_len);
    branch_on(parts[1].iov_base, 3);
}

static void options(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    NEW(struct linger, linger);
    NEEDED(linger->l_onoff, 0, "setsockopt", "optval");
    setsockopt(fd, SOL_SOCKET, SO_LINGER, linger, sizeof *linger);
    NEW(struct sock_fprog, program);
    SET(program->len, 1);
    SET(program->filter, &(struct sock_filter)BPF_STMT(BPF_RET, 9));
    setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, program, sizeof *program);
    NEW(int, type);
    NEW(socklen_t, length);
    NEEDED(*length, sizeof *type, "getsockopt", "optlen");
    getsockopt(fd, SOL_SOCKET, SO_TYPE, type, length);
    BRANCH_ON(*type);
    close(fd);
}

static void polls(void)
{
    struct pollfd *list = fresh(2 * sizeof *list);
    NEEDED(list[0].fd, pair[1], "poll", "ufds.fd");
    NEEDED(list[0].events, POLLOUT, "poll", "ufds.events");
    SET(list[1].fd, -1);
    syscall(SYS_poll, list, 2, 0);
    BRANCH_ON(list[0].revents);
    BRANCH_ON(list[1].revents);
    NEW(long, set);
    NEW(struct timeval, time);
    NEEDED(*set, 1L << pair[1], "select", "writefds");
    SET(time->tv_sec, 0);
    NEEDED(time->tv_usec, 0, "select", "timeout");
    syscall(SYS_select, 64, NULL, set, NULL, time);
}

static void events(void)
{
    int poller = epoll_create1(0);
    NEW(struct epoll_event, event);
    NEEDED(event->events, EPOLLOUT, "epoll_ctl", "event");
    epoll_ctl(poller, EPOLL_CTL_ADD, pair[1], event);
    NEW(struct epoll_event, ready);
    epoll_wait(poller, ready, 1, 0);
    BRANCH_ON(ready->events);
    epoll_ctl(poller, EPOLL_CTL_DEL, pair[1], fresh(sizeof *event));
    close(poller);
}

static void locks(void)
{
    volatile int flags;
    NEW(struct flock, lock);
    NEEDED(lock->l_type, F_RDLCK, "fcntl", "lock->l_type");
    NEEDED(lock->l_whence, SEEK_SET, "fcntl", "lock->l_whence");
    NEEDED(lock->l_start, 0, "fcntl", "lock->l_start");
    NEEDED(lock->l_len, 1, "fcntl", "lock->l_len");
    fcntl(file, F_GETLK, lock);
    BRANCH_ON(lock->l_type);
    fcntl(file, F_GETFL, IGNORED);
    NEEDED(flags, 0, "fcntl", "arg");
    fcntl(file, F_SETFD, flags);
}

static void file_times(void)
{
    struct timespec *times = fresh(2 * sizeof *times);
    SET(times[0].tv_nsec, UTIME_OMIT);
    NEEDED(times[1].tv_nsec, 0, "utimensat", "times[1].tv_nsec");
    NEEDED(times[1].tv_sec, 1, "utimensat", "times[1].tv_sec");
    futimens(file, times);
}

static void signals(void)
{
    long *action = fresh(4 * sizeof *action);
    NEEDED(action[0], (long)SIG_IGN, "rt_sigaction", "act->sa_handler");
    NEEDED(action[1], 0, "rt_sigaction", "act->sa_flags");
    NEEDED(action[3], 0, "rt_sigaction", "act->sa_mask");
    NEW(long[4], old);
    syscall(SYS_rt_sigaction, SIGUSR1, action, old, 8L);
    BRANCH_ON((*old)[0]);
    static char room[65536];
    NEW(stack_t, stack);
    SET(stack->ss_flags, 0);
    NEEDED(stack->ss_sp, room, "sigaltstack", "ss->ss_sp");
    NEEDED(stack->ss_size, sizeof room, "sigaltstack", "ss->ss_size");
    sigaltstack(stack, NULL);
    NEW(stack_t, none);
    NEEDED(none->ss_flags, SS_DISABLE, "sigaltstack", "ss->ss_flags");
    sigaltstack(none, NULL);
}

static void timers(void)
{
    NEW(struct sigevent, event);
    NEW(int, timer);
    NEEDED(event->sigev_notify, SIGEV_SIGNAL, "timer_create", "evp.sigev_notify");
    NEEDED(event->sigev_signo, SIGUSR1, "timer_create", "evp.sigev_signo");
    syscall(SYS_timer_create, CLOCK_MONOTONIC, event, timer);
    BRANCH_ON(*timer);
    syscall(SYS_timer_delete, *timer);
    NEW(struct timespec, time);
    SET(time->tv_sec, 0);
    NEEDED(time->tv_nsec, 1, "nanosleep", "req");
    syscall(SYS_nanosleep, time, fresh(sizeof *time));
}

static void terminals(void)
{
    int fd = posix_openpt(O_RDWR | O_NOCTTY);
    NEW(struct winsize, size);
    SET(size->ws_row, 24);
    NEEDED(size->ws_col, 80, "ioctl", "TIOCSWINSZ");
    ioctl(fd, TIOCSWINSZ, size);
    NEW(struct termios, modes); /* which starts as the kernel's does */
    SET(modes->c_iflag, 0);
    SET(modes->c_oflag, 0);
    SET(modes->c_cflag, CS8 | B9600);
    SET(modes->c_lflag, 0);
    SET(modes->c_cc[VTIME], 0);
    NEEDED(modes->c_cc[VMIN], 1, "ioctl", "TCSET{S,SW,SF}");
    ioctl(fd, TCSETS, modes);
    if (ioctl(fd, TIOCGWINSZ, size = fresh(sizeof *size)) == 0)
        BRANCH_ON(*size);
    ioctl(fd, FIOCLEX, IGNORED);
    close(fd);
}

static void interfaces(void)
{
    struct ifreq *request = (void *)text("lo", "ioctl", "SIOCGIFFLAGS");
    if (ioctl(pair[0], SIOCGIFFLAGS, request) == 0)
        BRANCH_ON(request->ifr_flags);
    NEW(struct ifconf, list);
    NEEDED(list->ifc_len, 400, "ioctl", "SIOCGIFCONF");
    SET(list->ifc_buf, fresh(400));
    if (ioctl(pair[0], SIOCGIFCONF, list) == 0)
        branch_on(list->ifc_buf, list->ifc_len);
}

static void threads(void)
{
    volatile int count;
    NEW(int, word);
    NEEDED(count, 1, "futex", "val");
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, IGNORED, IGNORED, IGNORED);
    NEEDED(*word, 1, "futex", "futex");
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0, NULL, IGNORED, IGNORED);
    prctl(PR_SET_NAME, text("name", "prctl", "set-name"), IGNORED, IGNORED, IGNORED);
    NEW(char[16], name);
    prctl(PR_GET_NAME, name, IGNORED, IGNORED, IGNORED);
    BRANCH_ON(*name);
}

static void processes(void)
{
    NEW(siginfo_t, state);
    pid_t child = vfork();
    if (!child)
        _exit(0);
    waitid(P_PID, child, state, WEXITED);
    BRANCH_ON(state->si_code);
    BRANCH_ON(state->si_status);
    char **arguments = fresh(3 * sizeof *arguments);
    SET(arguments[0], "name");
    SET(arguments[1], text("argument", "execve", "argv[i]"));
    NEEDED(arguments[2], NULL, "execve", "argv");
    execve("./missing", arguments, (char *[]){NULL});
    NEW(struct timex, clock);
    NEEDED(clock->modes, 0, "adjtimex", "timex->modes");
    if (syscall(SYS_adjtimex, clock) >= 0)
        BRANCH_ON(clock->freq);
}

static void queues(void)
{
    int queue = msgget(IPC_PRIVATE, 0600), set = semget(IPC_PRIVATE, 2, 0600);
    long *message = fresh(64), *received = fresh(64);
    NEEDED(message[0], 1, "msgsnd", "msgp->mtype");
    NEEDED(message[1], 2, "msgsnd", "msgp->mtext");
    msgsnd(queue, message, 8, 0);
    if (msgrcv(queue, received, 56, 0, IPC_NOWAIT) == 8)
        branch_on(received, 16);
    msgctl(queue, IPC_RMID, fresh(sizeof(struct msqid_ds)));
    NEW(struct sembuf, step);
    SET(step->sem_num, 0);
    SET(step->sem_op, 1);
    NEEDED(step->sem_flg, 0, "semtimedop", "sops");
    syscall(SYS_semtimedop, set, step, 1, NULL);
    NEW(short[2], values);
    if (semctl(set, 0, GETALL, values) == 0)
        BRANCH_ON(*values);
    semctl(set, 0, IPC_RMID);
}

static void background(void)
{
    static aio_context_t context;
    if (!context && syscall(SYS_io_setup, 4, &context) < 0)
        return;
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = file, .aio_nbytes = 5};
    NEW(struct io_event[2], ended);
    request.aio_buf = (long)text("hello", "io_submit", "PWRITE");
    syscall(SYS_io_submit, context, 1L, &(struct iocb *){&request});
    syscall(SYS_io_getevents, context, 1L, 1L, &(*ended)[0], NULL);
    request.aio_lio_opcode = IOCB_CMD_PREAD;
    request.aio_buf = (long)fresh(5);
    syscall(SYS_io_submit, context, 1L, &(struct iocb *){&request});
    syscall(SYS_io_getevents, context, 1L, 1L, &(*ended)[1], NULL);
    BRANCH_ON(*ended);
    branch_on((void *)request.aio_buf, 5);
}

static void ring(void)
{
    struct small_ring ring;
    if (!ring_open(&ring, 0))
        return;
    RING_RUN(&ring, WRITE, file, text("hello", "io_uring_enter", "buf"), .len = 5);
    close(RING_RUN(&ring, OPENAT, AT_FDCWD, text("file", "io_uring_enter", "filename")));
    /* The write sends what the read before it has yet to fetch. */
    char *buffer = fresh(5);
    ring_push(&ring, REQUEST(READ, file, buffer, .len = 5, .flags = IOSQE_IO_LINK));
    ring_push(&ring, REQUEST(WRITE, file, buffer, .len = 5));
    ring_wait(&ring);
    ring_wait(&ring);
    branch_on(buffer, 5);
    ring_close(&ring);
}

static void polled_ring(void)
{
    struct small_ring ring;
    if (!ring_open(&ring, IORING_SETUP_SQPOLL))
        return;
    char *buffer = fresh(5);
    branch_on(buffer, RING_RUN(&ring, READ, file, buffer, .len = 5));
    ring_close(&ring);
}

static void run(const char *name, void (*function)(void), bool is_wrong)
{
    current = name;
    for (spoiled = -1; spoiled < 0 || (is_wrong && spoiled < values_seen); spoiled++) {
        values_seen = taken = 0;
        function();
    }
}

int main(int argc, char **argv)
{
    is_probed = follow_arena(arena, BYTES, is_set);
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    file = open("file", O_RDWR | O_CREAT, 0600);
    write(file, "hello", 5);
#define RUN(function) run(#function, function, argc > 1)
    RUN(plain_data), RUN(paths), RUN(vectors), RUN(unix_address), RUN(loopback_address);
    RUN(messages), RUN(many_messages), RUN(options), RUN(polls), RUN(events), RUN(locks);
    RUN(file_times), RUN(signals), RUN(timers), RUN(terminals), RUN(interfaces), RUN(threads);
    RUN(processes), RUN(queues), RUN(background), RUN(ring), RUN(polled_ring);
}
