/* Just enough of a library for io_uring. */
#pragma once

#include <linux/io_uring.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct small_ring {
    int fd;
    unsigned enter_flags, unsubmitted;
    struct io_uring_params parameters;
    char *rings;
    struct io_uring_sqe *requests;
};

#define RING_WORD(ring, offset) (*(_Atomic unsigned *)((ring)->rings + (ring)->parameters.offset))

static inline bool ring_open(struct small_ring *ring, unsigned flags)
{
    *ring = (struct small_ring){.parameters = {.flags = flags}};
    ring->fd = syscall(SYS_io_uring_setup, 8, &ring->parameters);
    if (ring->fd < 0)
        return false;
    const int rights = PROT_READ | PROT_WRITE;
    ring->rings = mmap(NULL, 4096, rights, MAP_SHARED, ring->fd, IORING_OFF_SQ_RING);
    ring->requests = mmap(NULL, 4096, rights, MAP_SHARED, ring->fd, IORING_OFF_SQES);
    return true;
}

static inline void ring_close(struct small_ring *ring)
{
    munmap(ring->rings, 4096);
    munmap(ring->requests, 4096);
    close(ring->fd);
}

/* The array is filled backwards, so that a reader who ignores it goes wrong. */
static inline void ring_push(struct small_ring *ring, struct io_uring_sqe request)
{
    unsigned place = RING_WORD(ring, sq_off.tail) % 8;
    ring->requests[7 - place] = request;
    (&RING_WORD(ring, sq_off.array))[place] = 7 - place;
    RING_WORD(ring, sq_off.tail)++;
    ring->unsubmitted++;
}

static inline long ring_enter(struct small_ring *ring, unsigned awaited)
{
    unsigned count = ring->unsubmitted, flags = ring->enter_flags | IORING_ENTER_SQ_WAKEUP;
    ring->unsubmitted = 0;
    return syscall(SYS_io_uring_enter, ring->fd, count, awaited,
                   flags | (awaited ? IORING_ENTER_GETEVENTS : 0), NULL, 0L);
}

/* Submits what has been pushed, and returns the result of the next completion. */
static inline int ring_wait(struct small_ring *ring)
{
    do
        ring_enter(ring, 1);
    while (RING_WORD(ring, cq_off.head) == RING_WORD(ring, cq_off.tail));
    struct io_uring_cqe *completions = (void *)(ring->rings + ring->parameters.cq_off.cqes);
    int result = completions[RING_WORD(ring, cq_off.head) % ring->parameters.cq_entries].res;
    RING_WORD(ring, cq_off.head)++;
    return result;
}

#define REQUEST(operation, descriptor, address, ...)                                              \
    (struct io_uring_sqe)                                                                         \
    {                                                                                             \
        .opcode = IORING_OP_##operation, .fd = (descriptor), .addr = (long)(address), __VA_ARGS__ \
    }
#define RING_RUN(ring, ...) (ring_push(ring, REQUEST(__VA_ARGS__)), ring_wait(ring))
