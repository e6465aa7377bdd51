/* Gives system calls buffers that they may not touch. Its argument picks which kind. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <mqueue.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <time.h>

#include "../small_ring.h"

static int pair[2], pipe_ends[2];

static void *freed_block(void)
{
    void *block = calloc(1, 512);
    free(block);
    return block;
}

static void freed_in_sockets(void *freed)
{
    struct mmsghdr message = {{.msg_iov = &(struct iovec){freed, 8}, .msg_iovlen = 1}};
    sendmsg(pair[0], &message.msg_hdr, 0);
    send(pair[0], freed, 8, 0);
}

static void freed_everywhere(void *freed)
{
    struct iovec part = {freed, 8};
    struct mmsghdr message = {{.msg_iov = &part, .msg_iovlen = 1}};
    int poller = epoll_create1(0);
    read(pair[0], freed, 8);
    writev(pair[0], &part, 1);
    recvmmsg(pair[0], &message, 1, 0, NULL);
    sendmmsg(pair[0], &message, 1, 0);
    vmsplice(pipe_ends[1], &part, 1, 0);
    syscall(SYS_epoll_pwait2, poller, freed, 1, &(struct timespec){0}, NULL, 8L);
    fcntl(-1, F_GETLK, freed);
    syscall(SYS_futex, freed, 128, 1, &(struct timespec){0}, NULL, 0);
    prctl(PR_GET_NAME, freed);
    mincore((void *)((long)&poller & -4096), 4096, freed);
    ioctl(pair[0], SIOCGIFCONF, &(struct ifconf){512, {freed}});
    ioctl(pair[0], SIOCGIFFLAGS, freed);
    sched_getparam(0, freed);
    removexattr(freed_block(), "user.x");
    msgsnd(-1, freed, 8, IPC_NOWAIT);
    msgrcv(-1, freed, 8, 0, IPC_NOWAIT);
    syscall(SYS_semop, -1, freed, 1);
    mq_send(pipe_ends[1], freed, 8, 0);
    syscall(SYS_capget, (int[]){0x20080522, 0}, freed);
    syscall(SYS_io_submit, 0L, 1L, &(struct iocb *){&(struct iocb){.aio_buf = (long)freed, 8}});
}

/* The kernel looks at none of these, or is only asked whether it has a call. */
static void ignored(void *freed)
{
    epoll_ctl(epoll_create1(0), EPOLL_CTL_DEL, pair[0], freed);
    syscall(SYS_futex, freed, 129, 1, freed, freed, 0);
    fcntl(pair[0], F_GETFL, freed);
    ioctl(pair[0], _IOR('x', 99, long), freed);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){0}, freed);
    getsockopt(pair[0], SOL_SOCKET, SO_TYPE, freed, &(socklen_t){0});
    write(pair[0], NULL, 0);
    syscall(SYS_statx, 0, NULL, 0, 0, NULL);
    syscall(SYS_seccomp, 1, 0, NULL);
}

static void unmapped(void)
{
    int file = open("file", O_RDWR | O_CREAT, 0600);
    write(file, NULL, 8);
    writev(file, (struct iovec[]){{"head", 4}, {(void *)4096, 4}}, 2);
}

static void drained_by_the_kernel(void)
{
    static char data[60000];
    for (int i = 0; i < 100; i++) {
        struct iovec part = {malloc(sizeof data), sizeof data};
        struct mmsghdr message = {{.msg_iov = &part, .msg_iovlen = 1}};
        write(pair[1], data, sizeof data);
        recvmmsg(pair[0], &message, 1, 0, NULL);
        sendmmsg(pair[0], &message, 1, 0);
        read(pair[1], data, sizeof data);
        free(part.iov_base);
    }
}

static void drained_by_a_ring(struct small_ring *ring)
{
    char *buffer = malloc(100);
    write(pair[1], (char[100]){0}, 100);
    RING_RUN(ring, RECV, pair[0], buffer, .len = 100);
    RING_RUN(ring, SEND, pair[0], buffer, .len = 60);
    free(buffer);
}

/* The read cannot end until something is written to the pipe. */
static void read_by_a_ring(struct small_ring *ring, const char *when_freed)
{
    char *buffer = strcmp(when_freed, "before") == 0 ? freed_block() : malloc(64);
    ring_push(ring, REQUEST(READ, pipe_ends[0], buffer, .len = 64, .off = -1, .user_data = 1));
    ring_enter(ring, 0);
    if (strcmp(when_freed, "meanwhile") == 0) {
        free(buffer);
        ring_push(ring, REQUEST(WRITE, pipe_ends[1], "hello", .len = 5, .off = -1, .user_data = 2));
        ring_enter(ring, 2);
        return;
    }
    /* Here the program sees it end without waiting in the ring, and goes on using that. */
    write(pipe_ends[1], "hello", 5);
    while (!RING_WORD(ring, cq_off.tail))
        usleep(1000);
    if (strcmp(when_freed, "after") == 0)
        free(buffer);
    ring_wait(ring);
}

int main(int argc, char **argv)
{
    struct small_ring ring;
    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, pair);
    pipe(pipe_ends);
    if (strncmp(argv[1], "ring", 4) == 0 && !ring_open(&ring, 0))
        return puts("no io_uring") < 0;
    if (strcmp(argv[1], "freed") == 0)
        freed_everywhere(freed_block());
    else if (strcmp(argv[1], "sockets") == 0)
        freed_in_sockets(freed_block());
    else if (strcmp(argv[1], "ignored") == 0)
        ignored(freed_block());
    else if (strcmp(argv[1], "unmapped") == 0)
        unmapped();
    else if (strcmp(argv[1], "drained") == 0)
        drained_by_the_kernel();
    else if (strcmp(argv[1], "ring_drained") == 0)
        drained_by_a_ring(&ring);
    else
        read_by_a_ring(&ring, argv[2]);
}
