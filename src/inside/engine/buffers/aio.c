/* The reads and writes of io_submit.
 *
 * A program may reuse an iocb once it is submitted, so a read's buffer is remembered until its
 * event says how much has come. One that cannot be remembered counts as filled from the start. */
#include "engine/buffers/shapes.h"

#include <linux/aio_abi.h>

#include "engine/engine.h"

enum {
    AWAITED_SLOTS = 1024,
    REQUESTS_MAX = 1 << 20,
};

/* By a hash of the iocb's address, under the engine's lock. A slot that several requests wait in
 * has no buffer. */
static struct awaited_read {
    struct range buffer;
    uint32_t waiting;
} awaited[AWAITED_SLOTS];

static struct awaited_read *slot_of(uint64_t request)
{
    return &awaited[hash_u64(request) % AWAITED_SLOTS];
}

static void walk_transfer(const struct buffer_walk *walk, const struct iocb *request)
{
    static const char *const names[] = {[IOCB_CMD_PREAD] = "PREAD",
                                        [IOCB_CMD_PWRITE] = "PWRITE",
                                        [IOCB_CMD_PREADV] = "PREADV",
                                        [IOCB_CMD_PWRITEV] = "PWRITEV"};
    unsigned kind = request->aio_lio_opcode;
    struct buffer_walk data = *walk;
    data.window = (struct range){0, UINT64_MAX};
    data.parameter = kind < ARRAY_COUNT(names) ? names[kind] : NULL;
    unsigned use = kind == IOCB_CMD_PREAD || kind == IOCB_CMD_PREADV ? OUT : IN;
    if (kind == IOCB_CMD_PREAD || kind == IOCB_CMD_PWRITE)
        walk_bytes(&data, request->aio_buf, request->aio_nbytes, use);
    else if (data.parameter)
        walk_vectors(&data, request->aio_buf, request->aio_nbytes, use);
}

static void begin_waiting(const struct buffer_walk *walk, uint64_t address,
                          const struct iocb *request)
{
    struct awaited_read *slot = slot_of(address);
    engine_lock();
    struct range displaced = slot->buffer;
    bool is_remembered = !slot->waiting++ && request->aio_lio_opcode == IOCB_CMD_PREAD;
    slot->buffer =
        is_remembered ? range_at(request->aio_buf, request->aio_nbytes) : (struct range){0};
    engine_unlock();
    struct buffer_walk ahead = walk_ahead(walk);
    walk_bytes(&ahead, displaced.start, range_size(displaced), FILLED);
    if (!is_remembered)
        walk_transfer(&ahead, request);
}

/* Returns the buffer that was remembered, if any. */
static struct range stop_waiting(uint64_t address)
{
    struct awaited_read *slot = slot_of(address);
    engine_lock();
    struct range buffer = slot->buffer;
    *slot = (struct awaited_read){.waiting = slot->waiting ? slot->waiting - 1 : 0};
    engine_unlock();
    return buffer;
}

/* The kernel hands the data back, and stores a key. */
static void walk_request(const struct buffer_walk *walk, uint64_t address,
                         const struct iocb *request)
{
    struct buffer_walk fields = *walk;
    fields.parameter = "iocb";
    walk_bytes(&fields, address, sizeof *request, COPIED);
    walk_bytes(&fields, address + offsetof(struct iocb, aio_rw_flags),
               offsetof(struct iocb, aio_resfd) - offsetof(struct iocb, aio_rw_flags), USED);
    walk_transfer(walk, request);
}

void shape_aio_requests(const struct buffer_walk *walk, uint64_t value)
{
    if (walk->count > REQUESTS_MAX)
        return;
    uint64_t count = walk->pass == PASS_READ ? walk->window.end : walk->count;
    walk_bytes(walk, value, count * sizeof(void *), IN);
    /* Afterwards, those that the kernel has not taken are the only ones that are surely intact. */
    for (uint64_t i = walk->pass == PASS_WRITTEN ? walk->window.end : 0; i < count; i++) {
        uint64_t address = walk_number(value + i * sizeof address, sizeof address);
        struct iocb request;
        if (!address || !program_read(&request, address, sizeof request))
            return;
        if (walk->pass == PASS_WRITTEN) {
            stop_waiting(address);
        } else if (walk->pass == PASS_NOTED) {
            struct buffer_walk ahead = walk_ahead(walk);
            walk_bytes(&ahead, MEMBER_AT(address, struct iocb, aio_key), FILLED);
            begin_waiting(walk, address, &request);
        } else {
            walk_request(walk, address, &request);
        }
    }
}

void shape_aio_events(const struct buffer_walk *walk, uint64_t value)
{
    struct io_event event;
    uint64_t count = min_u64(min_u64(walk->count, REQUESTS_MAX), walk->window.end);
    walk_bytes(walk, value, count * sizeof event, OUT);
    for (uint64_t i = 0; walk->pass == PASS_WRITTEN && i < count; i++) {
        if (!program_read(&event, value + i * sizeof event, sizeof event))
            return;
        struct range buffer = stop_waiting(event.obj);
        if (event.res > 0)
            walk_bytes(walk, buffer.start, min_u64(range_size(buffer), event.res), FILLED);
    }
}
