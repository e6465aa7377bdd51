/* Makes each call twice, into an arena that holds two opposite patterns, while the probe of
 * tests/probes/writes.c marks the bytes that it is told of. For each it prints how many bytes
 * changed, how many of those were not told, and how many were told though they never changed. */
#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/capability.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "../small_ring.h"

enum {
    BYTES = 16384
};

static _Alignas(4096) char arena[BYTES];
static char before[BYTES], marks[BYTES], ever_changed[BYTES], ever_told[BYTES];
static int untold, refusal, pair[2], pipe_ends[2], file;

__attribute__((noipa)) long mark_written(char *start, long bytes, char *map, const void *address)
{
    return 0;
}

static void begin(void)
{
    memcpy(before, arena, BYTES);
    memset(marks, 0, BYTES);
}

static void end(long result)
{
    refusal = result < 0 ? errno : 0;
    for (int i = 0; i < BYTES; i++) {
        untold += arena[i] != before[i] && !marks[i];
        ever_changed[i] |= arena[i] != before[i];
        ever_told[i] |= marks[i];
    }
}

static void print(const char *name)
{
    int changed = 0, spare = 0;
    for (int i = 0; i < BYTES; i++) {
        changed += ever_changed[i];
        spare += ever_told[i] && !ever_changed[i];
    }
    printf("%s: %d changed, %d untold, %d spare, %s\n", name, changed, untold, spare,
           refusal ? strerrorname_np(refusal) : "done");
    untold = 0;
    memset(ever_changed, 0, BYTES);
    memset(ever_told, 0, BYTES);
}

#define PREPARED(name, preparation, call)              \
    do {                                               \
        for (int round = 0; round < 2; round++) {      \
            memset(arena, round ? 0x5a : 0xa5, BYTES); \
            preparation;                               \
            begin();                                   \
            end(call);                                 \
        }                                              \
        print(name);                                   \
    } while (0)
#define CASE(name, call) PREPARED(name, (void)0, call)
#define RAW(name, ...) CASE(#name, syscall(SYS_##name, __VA_ARGS__))
#define AT(offset) ((void *)(arena + (offset)))
#define AS(type, offset) (*(type *)AT(offset))

static void try_files(void)
{
    RAW(statx, file, "", AT_EMPTY_PATH, STATX_BASIC_STATS, arena);
    RAW(fstatfs, file, arena);
    RAW(getcwd, arena, 4096L);
    RAW(pread64, file, arena, 100L, 2L);
    RAW(preadv2, file, (struct iovec[]){{arena, 3}, {NULL, 0}, {AT(64), 90}}, 3L, 0L, 0L, 0);
    CASE("pipe2", pipe2(AT(0), 0));
    CASE("cachestat", syscall(451, file, (long[2]){0}, arena, 0));
    CASE("file_getattr", syscall(468, AT_FDCWD, "file", arena, 40L, 0));
    fsetxattr(file, "user.a", "value", 5, 0);
    RAW(fgetxattr, file, "user.a", arena, 100L);
    RAW(flistxattr, file, arena, 100L);
    CASE("getxattrat", syscall(464, AT_FDCWD, "file", 0, "user.a", (long[]){(long)arena, 99}, 16L));
    CASE("listxattrat", syscall(465, AT_FDCWD, "file", 0, arena, 100L));
    CASE("listmount", syscall(458, (long[]){24, -1, 0}, arena, 3L, 0));
    long mount_id = 0;
    syscall(458, (long[]){24, -1, 0}, &mount_id, 1L, 0);
    CASE("statmount", syscall(457, (long[]){24, mount_id, 0x3f}, arena, 4096L, 0));
    PREPARED("handle", AS(int, 0) = 128, name_to_handle_at(AT_FDCWD, "file", AT(0), AT(512), 0));
    PREPARED("no room for a handle", AS(int, 0) = 0,
             name_to_handle_at(AT_FDCWD, "file", AT(0), AT(512), 0));
    PREPARED("sendfile", AS(long, 0) = 0, syscall(SYS_sendfile, pipe_ends[1], file, arena, 5L));
    RAW(vmsplice, pipe_ends[0], &(struct iovec){arena, 5}, 1L, 0);
    CASE("F_GETOWN_EX", fcntl(file, F_GETOWN_EX, arena));
    CASE("F_GET_RW_HINT", fcntl(file, F_GET_RW_HINT, arena));
    fcntl(open("file", O_RDWR), F_OFD_SETLK, &(struct flock){F_WRLCK, .l_start = 1, .l_len = 2});
    PREPARED("F_GETLK", (AS(struct flock, 0) = (struct flock){F_RDLCK}),
             fcntl(file, F_GETLK, arena));
}

static void try_requests(void)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY), sock = socket(AF_INET, SOCK_DGRAM, 0);
#define IOCTL(fd, request) CASE(#request, ioctl(fd, request, arena))
#define OF_LOOPBACK(request) PREPARED(#request, strcpy(arena, "lo"), ioctl(sock, request, arena))
    IOCTL(terminal, TCGETS);
    IOCTL(terminal, TIOCGWINSZ);
    IOCTL(terminal, TIOCGPTN);
    IOCTL(terminal, TIOCGETD);
    IOCTL(terminal, TIOCOUTQ);
    IOCTL(terminal, TIOCGPKT);
    IOCTL(terminal, TIOCGLCKTRMIOS);
    IOCTL(terminal, TCGETS2);
    IOCTL(file, FIONREAD);
    IOCTL(file, FIOQSIZE);
    IOCTL(file, FIGETBSZ);
    IOCTL(file, FS_IOC_GETFLAGS);
    IOCTL(file, FS_IOC_FSGETXATTR);
    IOCTL(sock, SIOCGPGRP);
    CASE("encoded request", ioctl(open("/dev/urandom", O_RDONLY), _IOR('R', 0, int), arena));
    PREPARED("FS_IOC_FIEMAP", (AS(struct fiemap, 0) = (struct fiemap){0, -1, 1, 0, 4}),
             ioctl(file, FS_IOC_FIEMAP, arena));
    OF_LOOPBACK(SIOCGIFFLAGS);
    OF_LOOPBACK(SIOCGIFINDEX);
    OF_LOOPBACK(SIOCGIFMTU);
    OF_LOOPBACK(SIOCGIFADDR);
    OF_LOOPBACK(SIOCGIFHWADDR);
    PREPARED("SIOCGIFNAME", AS(struct ifreq, 0).ifr_ifindex = 1, ioctl(sock, SIOCGIFNAME, arena));
    PREPARED("SIOCGIFCONF", (AS(struct ifconf, 0) = (struct ifconf){4000, {AT(64)}}),
             ioctl(sock, SIOCGIFCONF, arena));
    CASE("PR_GET_NAME", prctl(PR_GET_NAME, arena));
    CASE("PR_GET_PDEATHSIG", prctl(PR_GET_PDEATHSIG, arena));
    CASE("PR_GET_CHILD_SUBREAPER", prctl(PR_GET_CHILD_SUBREAPER, arena));
    CASE("PR_GET_AUXV", prctl(0x41555856, arena, 64L, 0L, 0L));
    CASE("ARCH_GET_FS", syscall(SYS_arch_prctl, 0x1003, arena));
    CASE("ARCH_GET_XCOMP_SUPP", syscall(SYS_arch_prctl, 0x1021, arena));
    CASE("sizes of notices", syscall(SYS_seccomp, 3, 0, arena));
}

static void send_descriptor(void)
{
    struct {
        struct cmsghdr head;
        int fds[2];
    } control = {{CMSG_LEN(8), SOL_SOCKET, SCM_RIGHTS}, {file, file}};
    sendmsg(pair[1], &(struct msghdr){NULL, 0, &(struct iovec){"hello", 5}, 1, &control, 24}, 0);
}

/* Three messages, with room for 3, 4 and 5 bytes of the sender's name, which has 8. */
static void lay_out_messages(void)
{
    for (int i = 0; i < 3; i++) {
        struct mmsghdr *message = &AS(struct mmsghdr, 64 * i);
        AS(struct iovec, 512 + 16 * i) = (struct iovec){AT(1024 + 64 * i), 4 + 8 * i};
        message->msg_hdr = (struct msghdr){
            AT(2048 + 64 * i), 3 + i, AT(512 + 16 * i), 1, AT(4096 + 64 * i), 64, -1};
    }
}

static void try_sockets(void)
{
    int stream = socket(AF_INET, SOCK_STREAM, 0);
    PREPARED("recvmmsg", (send_descriptor(), write(pair[1], "0123456789", 10), lay_out_messages()),
             recvmmsg(pair[0], AT(0), 3, MSG_DONTWAIT, NULL));
    PREPARED("control message", (send_descriptor(), lay_out_messages()),
             recvmsg(pair[0], AT(0), 0));
    PREPARED("cut datagram", write(pair[1], "0123456789", 10), recv(pair[0], arena, 4, MSG_TRUNC));
    PREPARED("recvfrom", (write(pair[1], "abc", 3), AS(int, 0) = 100),
             recvfrom(pair[0], AT(8), 50, 0, AT(128), AT(0)));
    PREPARED("sendmmsg", (AS(struct msghdr, 0) = AS(struct msghdr, 64) = (struct msghdr){0}),
             sendmmsg(pair[0], AT(0), 2, 0));
#define OPTION(fd, level, name, room) \
    PREPARED(#name, AS(int, 0) = room, getsockopt(fd, level, name, AT(8), AT(0)))
    OPTION(pair[0], SOL_SOCKET, SO_TYPE, 100);
    OPTION(pair[0], SOL_SOCKET, SO_PEERCRED, 100);
    OPTION(stream, SOL_TCP, TCP_INFO, 40);
    int filtered = socket(AF_UNIX, SOCK_DGRAM, 0);
    setsockopt(filtered, SOL_SOCKET, SO_ATTACH_FILTER,
               &(struct sock_fprog){1, &(struct sock_filter)BPF_STMT(BPF_RET, 9)}, 16);
    OPTION(filtered, SOL_SOCKET, SO_GET_FILTER, 10);
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, pipe_ends[1], &(struct epoll_event){EPOLLOUT});
    RAW(epoll_pwait2, poller, arena, 5, NULL, NULL, 8L);
}

static void ignore(int number)
{
}

static pid_t ended_child(void)
{
    pid_t child = fork();
    if (!child)
        _exit(3);
    return child;
}

static void try_processes(void)
{
    pid_t child;
    PREPARED("waitid", child = ended_child(),
             syscall(SYS_waitid, P_PID, child, arena, WEXITED, AT(512)));
    CASE("failed waitid", waitid(P_ALL, 0, AT(0), WEXITED));
    struct clone_args how = {CLONE_PIDFD | CLONE_PARENT_SETTID, (long)arena, 0, (long)AT(8),
                             SIGCHLD};
    CASE("clone3", syscall(SYS_clone3, &how, sizeof how) ?: (_exit(0), 0));
    while (wait(NULL) > 0)
        continue;
    RAW(capget, (int[]){_LINUX_CAPABILITY_VERSION_3, 0}, arena);
    CASE("version of capabilities", syscall(SYS_capget, arena, NULL));
    RAW(sched_getattr, 0, arena, 56, 0);
    PREPARED("too long for sched_setattr", AS(int, 0) = 1000,
             syscall(SYS_sched_setattr, 0, arena, 0));
    RAW(sched_getparam, 0, arena);
    RAW(sched_rr_get_interval, 0, arena);
    RAW(sched_getaffinity, 0, 4096, arena);
    RAW(getcpu, arena, AT(8), NULL);
    RAW(get_robust_list, 0, arena, AT(16));
    RAW(getresuid, arena, AT(8), AT(16));
    RAW(get_mempolicy, arena, AT(8), 1025L, 0L, 0L);
    RAW(move_pages, 0, 2L, (void *[]){before, marks}, NULL, arena, 0);
    RAW(mincore, arena, 4097L, arena);
    RAW(sysinfo, arena);
    RAW(times, arena);
    RAW(getrandom, arena, 77L, 0);
    RAW(timer_create, CLOCK_MONOTONIC, NULL, arena);
    RAW(timerfd_gettime, timerfd_create(CLOCK_MONOTONIC, 0), arena);
    RAW(process_vm_writev, getpid(), &(struct iovec){"abcde", 5}, 1L, &(struct iovec){arena, 9}, 1L,
        0L);
    PREPARED("adjtimex", AS(int, 0) = 0, adjtimex(AT(0)));
    PREPARED("lsm_list_modules", AS(int, 0) = 800, syscall(461, AT(8), arena, 0));
    PREPARED("FUTEX_LOCK_PI", AS(int, 0) = 0, syscall(SYS_futex, arena, FUTEX_LOCK_PI, 0, NULL));
    CASE("FUTEX_WAKE_OP", syscall(SYS_futex, AT(8), FUTEX_WAKE_OP, 1, 1L, arena,
                                  FUTEX_OP(FUTEX_OP_SET, 7, FUTEX_OP_CMP_EQ, 0)));
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    PREPARED("interrupted poll", AS(int, 0) = -1, poll(AT(0), 1, -1));
    CASE("interrupted sleep",
         syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){100}, arena));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void try_tracing(void)
{
    pid_t child = fork();
    if (!child)
        for (;;)
            pause();
    if (ptrace(PTRACE_ATTACH, child, NULL, NULL) == 0)
        waitpid(child, NULL, 0);
#define TRACE(request, address) CASE(#request, syscall(SYS_ptrace, request, child, address, arena))
    TRACE(PTRACE_PEEKDATA, &file);
    TRACE(PTRACE_GETREGS, NULL);
    TRACE(PTRACE_GETFPREGS, NULL);
    TRACE(PTRACE_GETSIGINFO, NULL);
    TRACE(PTRACE_GETEVENTMSG, NULL);
    TRACE(PTRACE_GETSIGMASK, 8L);
    TRACE(PTRACE_GET_SYSCALL_INFO, 200L);
    PREPARED("PTRACE_GETREGSET", (AS(struct iovec, 0) = (struct iovec){AT(64), 4000}),
             ptrace(PTRACE_GETREGSET, child, 1L, arena));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void try_ipc(void)
{
    int set = semget(IPC_PRIVATE, 5, 0600), segment = shmget(IPC_PRIVATE, 4096, 0600);
    int queue = msgget(IPC_PRIVATE, 0600);
    CASE("GETALL", semctl(set, 0, GETALL, arena));
    CASE("state of a set", semctl(set, 0, IPC_STAT, arena));
    CASE("limits of sets", semctl(set, 0, IPC_INFO, arena));
    CASE("state of a segment", shmctl(segment, IPC_STAT, AT(0)));
    CASE("limits of segments", shmctl(segment, IPC_INFO, AT(0)));
    CASE("SHM_INFO", shmctl(segment, SHM_INFO, AT(0)));
    CASE("state of a queue", msgctl(queue, IPC_STAT, AT(0)));
    CASE("limits of queues", msgctl(queue, IPC_INFO, AT(0)));
    PREPARED("msgrcv", msgsnd(queue, (long[]){1, 2}, 5, 0),
             msgrcv(queue, arena, 99, 0, IPC_NOWAIT));
    semctl(set, 0, IPC_RMID);
    shmctl(segment, IPC_RMID, NULL);
    msgctl(queue, IPC_RMID, NULL);
    char name[40];
    sprintf(name, "/dowse-test-%d", getpid());
    mqd_t named = mq_open(name, O_RDWR | O_CREAT | O_EXCL | O_NONBLOCK, 0600,
                          &(struct mq_attr){.mq_maxmsg = 2, .mq_msgsize = 64});
    if (named >= 0)
        mq_unlink(name);
    PREPARED("mq_receive", mq_send(named, "abc", 3, 1), mq_receive(named, AT(8), 64, AT(0)));
    CASE("mq_getattr", mq_getattr(named, AT(0)));
}

/* The request is gone by the time that its event is fetched. */
static long run_aio(aio_context_t context, struct iocb request)
{
    if (syscall(SYS_io_submit, context, 1L, &(struct iocb *){&request}) < 0)
        return -1;
    explicit_bzero(&request, sizeof request);
    return syscall(SYS_io_getevents, context, 1L, 4L, AT(1024), NULL);
}

static void try_aio(void)
{
    aio_context_t context = 0;
    syscall(SYS_io_setup, 4, &context);
    struct iocb request = {.aio_fildes = file, .aio_buf = (long)arena, .aio_nbytes = 100};
    CASE("aio read", run_aio(context, request));
    struct iovec parts[] = {{arena, 3}, {AT(64), 4}};
    request.aio_lio_opcode = IOCB_CMD_PREADV;
    request.aio_buf = (long)parts;
    request.aio_nbytes = 2;
    CASE("aio readv", run_aio(context, request));
}

static void try_buffer_groups(struct small_ring *ring)
{
    PREPARED("ring with provided buffers", write(pair[1], "abcde", 5),
             (RING_RUN(ring, PROVIDE_BUFFERS, 1, arena, .len = 5, .buf_group = 1),
              RING_RUN(ring, RECV, pair[0], 0, .flags = IOSQE_BUFFER_SELECT, .buf_group = 1)));
    static _Alignas(4096) struct io_uring_buf buffers[256];
    if (syscall(SYS_io_uring_register, ring->fd, IORING_REGISTER_PBUF_RING,
                &(struct io_uring_buf_reg){(long)buffers, 4, 2}, 1) < 0)
        return;
    PREPARED("ring with a ring of buffers",
             (write(pair[1], "abcde", 5), buffers[round].addr = (long)arena, buffers[round].len = 5,
              buffers[0].resv = round + 1),
             RING_RUN(ring, RECV, pair[0], 0, .flags = IOSQE_BUFFER_SELECT, .buf_group = 2));
}

static void try_rings(void)
{
    struct small_ring ring;
    if (!ring_open(&ring, 0))
        return;
    CASE("ring read", RING_RUN(&ring, READ, file, arena, .len = 10));
    CASE("short ring read", RING_RUN(&ring, READ, file, arena, .len = 30));
    struct iovec parts[] = {{arena, 3}, {AT(64), 4}}, whole = {arena, 4096};
    CASE("ring readv", RING_RUN(&ring, READV, file, parts, .len = 2));
    syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_BUFFERS, &whole, 1);
    CASE("fixed ring read", RING_RUN(&ring, READ_FIXED, file, AT(8), .len = 10));
    CASE("ring statx", RING_RUN(&ring, STATX, AT_FDCWD, "file", .addr2 = (long)arena));
    PREPARED("ring recvmsg", (send_descriptor(), lay_out_messages()),
             RING_RUN(&ring, RECVMSG, pair[0], arena));
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {AF_UNIX, "socket"};
    bind(listener, (void *)&address, sizeof address);
    listen(listener, 2);
    PREPARED("ring accept",
             (connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address),
              AS(int, 0) = 2),
             RING_RUN(&ring, ACCEPT, listener, AT(8), .addr2 = (long)arena));
    try_buffer_groups(&ring);
    int first = ring.fd;
    ring.fd = dup(first);
    close(first);
    CASE("ring by a duplicate", RING_RUN(&ring, READ, file, arena, .len = 10));
    struct io_uring_rsrc_update number = {-1, .data = ring.fd};
    if (syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_RING_FDS, &number, 1) == 1) {
        close(ring.fd);
        ring.fd = number.offset;
        ring.enter_flags = IORING_ENTER_REGISTERED_RING;
        CASE("ring by its number", RING_RUN(&ring, READ, file, arena, .len = 10));
    }
    if (ring_open(&ring, IORING_SETUP_SQPOLL))
        CASE("polled ring", RING_RUN(&ring, READ, file, arena, .len = 10));
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    mark_written(arena, BYTES, marks, NULL);
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    bind(pair[1], &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)); /* a name of eight bytes */
    pipe(pipe_ends);
    file = open("file", O_RDWR | O_CREAT, 0600);
    pwrite(file, "0123456789abcdefghij", 20, 0);
    try_files();
    try_requests();
    try_sockets();
    try_processes();
    try_tracing();
    try_ipc();
    try_aio();
    try_rings();
}
