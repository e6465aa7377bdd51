/* Where the program's io_uring rings are, as their system calls reveal it.
 *
 * Records are made under the engine's lock and are never unmapped, so any thread may read one
 * without it. Only a program that takes a ring apart while it uses it sees a record half changed.
 */
#pragma once

#include <linux/io_uring.h>

#include "engine/probe.h"

/* Flags of io_uring_setup that the oldest supported headers lack. */
enum {
    RING_IN_OWN_MEMORY = 1 << 14,
    RING_WITHOUT_DESCRIPTOR = 1 << 15,
    RING_WITHOUT_ARRAY = 1 << 16,
    RING_MIXES_COMPLETIONS = 1 << 18,
    RING_MIXES_REQUESTS = 1 << 19,
    RING_REWINDS = 1 << 20,
};

#define RING_REGISTER_BY_NUMBER (UINT32_C(1) << 31) /* in io_uring_register's opcode */

struct pending_request;

struct uring {
    _Atomic uint32_t serial; /* 0 for a free record */
    int fd;                  /* the last that it was known by, or -1 */
    uint64_t inode;
    bool is_registered;
    struct io_uring_params parameters;
    uint64_t submissions, completions, requests; /* the three areas; 0 until they are mapped */

    /* For ring_requests.c. */
    _Atomic uint32_t told_tail; /* up to which a polled ring's reads have been told */
    uint32_t seen_tail;         /* of the completions */
    struct pending_request *pending;
};

/** A ring of buffers from which the kernel chooses, and which the program fills without a call. */
struct buffer_ring {
    _Atomic uint32_t owner; /* the serial number of its uring; 0 for a free record */
    uint16_t group;
    _Atomic uint16_t told_tail;
    uint32_t entries;
    uint64_t address; /* 0 until it is mapped */
};

struct ring_records {
    struct uring *urings;
    struct buffer_ring *buffer_rings;
    _Atomic uint32_t uring_count, buffer_ring_count; /* free records among them */
    _Atomic bool need_watching;                      /* one has been polled, or a buffer ring */
};

extern struct ring_records rings;

/** The ring that has this descriptor, or this registered number in @thread; or NULL. */
struct uring *rings_find(struct engine_thread *thread, uint32_t number, bool is_registered);

/** After any system call. */
void rings_follow(struct engine_thread *thread, const struct system_call *call);

/** The bytes of the area of completions of a ring that lies in the program's own memory. */
struct range rings_own_completions(const struct io_uring_params *parameters);
