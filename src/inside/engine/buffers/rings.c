#include "engine/buffers/rings.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/syscall.h"
#include "engine/engine.h"

enum {
    URINGS_MAX = 4096,
    BUFFER_RINGS_MAX = 16384,
    REGISTER_RESIZE = 33,
    BUFFER_RING_GROUP_SHIFT = 16,
};

#define BUFFER_RING_OFFSET UINT64_C(0x80000000) /* for mmap, with the group above the shift */

struct ring_records rings;

/* The last word of each table of offsets, which older headers call reserved. */
static uint64_t own_address(const void *offsets_end)
{
    return ((const uint64_t *)offsets_end)[-1];
}

struct range rings_own_completions(const struct io_uring_params *parameters)
{
    if (!(parameters->flags & RING_IN_OWN_MEMORY))
        return (struct range){0};
    uint64_t each = sizeof(struct io_uring_cqe) << !!(parameters->flags & IORING_SETUP_CQE32);
    return range_at(own_address(&parameters->cq_off + 1),
                    parameters->cq_off.cqes + parameters->cq_entries * each);
}

static uint64_t inode_of(int fd)
{
    struct stat status = {0};
    RAW_SYSCALL(fstat, fd, (long)&status);
    return status.st_ino;
}

static struct uring *find_by_descriptor(int fd)
{
    for (uint32_t i = 0, count = rings.uring_count; fd >= 0 && i < count; i++)
        if (rings.urings[i].serial && rings.urings[i].fd == fd)
            return &rings.urings[i];
    return NULL;
}

struct uring *rings_find(struct engine_thread *thread, uint32_t number, bool is_registered)
{
    struct uring *found = is_registered ? NULL : find_by_descriptor(number);
    if (found || (is_registered && number >= REGISTERED_RINGS_MAX))
        return found;
    /* A descriptor that is not known may be a duplicate. */
    uint64_t inode = is_registered ? 0 : inode_of(number);
    uint32_t serial = is_registered ? thread->buffer_notes.registered_rings[number] : 0;
    for (uint32_t i = 0, count = rings.uring_count; i < count; i++) {
        struct uring *ring = &rings.urings[i];
        if (ring->serial && (ring->serial == serial || (inode && ring->inode == inode)))
            return ring;
    }
    return NULL;
}

static void forget_buffer_rings(const struct uring *ring, int group_or_any)
{
    for (uint32_t i = 0; i < rings.buffer_ring_count; i++)
        if (rings.buffer_rings[i].owner == ring->serial &&
            (group_or_any < 0 || rings.buffer_rings[i].group == group_or_any))
            rings.buffer_rings[i].owner = 0;
}

static void forget(struct uring *ring)
{
    forget_buffer_rings(ring, -1);
    ring->serial = 0;
}

/* A ring outlives its descriptor if it is mapped or registered. */
static void lose_descriptor(int fd)
{
    struct uring *ring = find_by_descriptor(fd);
    if (!ring)
        return;
    ring->fd = -1;
    if (!ring->is_registered &&
        (!ring->submissions || (ring->parameters.flags & RING_IN_OWN_MEMORY)))
        forget(ring);
}

static void lay_out(struct uring *ring, const struct io_uring_params *parameters)
{
    bool is_own = parameters->flags & RING_IN_OWN_MEMORY;
    ring->parameters = *parameters;
    ring->submissions = ring->completions = rings_own_completions(parameters).start;
    ring->requests = is_own ? own_address(&parameters->sq_off + 1) : 0;
}

static void add(struct engine_thread *thread, int number, uint64_t parameters_address)
{
    static uint32_t last_serial;
    struct io_uring_params parameters;
    if (!program_read(&parameters, parameters_address, sizeof parameters))
        return;
    bool has_fd = !(parameters.flags & RING_WITHOUT_DESCRIPTOR);
    lose_descriptor(has_fd ? number : -1);
    if (!rings.urings)
        rings.urings = engine_allocate(URINGS_MAX * sizeof *rings.urings);
    uint32_t index = 0;
    while (index < rings.uring_count && rings.urings[index].serial)
        index++;
    if (index == URINGS_MAX)
        return;
    struct uring *ring = &rings.urings[index];
    *ring = (struct uring){.fd = has_fd ? number : -1,
                           .inode = has_fd ? inode_of(number) : 0,
                           .is_registered = !has_fd,
                           .pending = ring->pending};
    lay_out(ring, &parameters);
    ring->serial = ++last_serial;
    rings.uring_count = max_u64(rings.uring_count, index + 1);
    if (!has_fd && number < REGISTERED_RINGS_MAX)
        thread->buffer_notes.registered_rings[number] = ring->serial;
    if (parameters.flags & IORING_SETUP_SQPOLL)
        rings.need_watching = true;
}

static void note_mapping(struct uring *ring, uint64_t offset, uint64_t address)
{
    if (offset == IORING_OFF_SQ_RING && !ring->submissions)
        ring->submissions = address;
    if (offset == IORING_OFF_SQES)
        ring->requests = address;
    /* Both rings are one area, which a program may map once or twice. */
    if (offset == IORING_OFF_CQ_RING || (offset == IORING_OFF_SQ_RING && !ring->completions))
        ring->completions = address;
    for (uint32_t i = 0; i < rings.buffer_ring_count; i++) {
        struct buffer_ring *buffers = &rings.buffer_rings[i];
        if (buffers->owner == ring->serial &&
            offset == (BUFFER_RING_OFFSET | (uint64_t)buffers->group << BUFFER_RING_GROUP_SHIFT))
            buffers->address = address;
    }
}

static void note_unmapping(struct range pages)
{
    for (uint32_t i = 0; i < rings.uring_count; i++) {
        struct uring *ring = &rings.urings[i];
        if (ring->serial && ring->submissions && range_contains(pages, ring->submissions))
            forget(ring);
    }
    for (uint32_t i = 0; i < rings.buffer_ring_count; i++)
        if (range_contains(pages, rings.buffer_rings[i].address))
            rings.buffer_rings[i].owner = 0;
}

static void add_buffer_ring(const struct uring *ring, const struct io_uring_buf_reg *given)
{
    if (!rings.buffer_rings)
        rings.buffer_rings = engine_allocate(BUFFER_RINGS_MAX * sizeof *rings.buffer_rings);
    uint32_t index = 0;
    while (index < rings.buffer_ring_count && rings.buffer_rings[index].owner)
        index++;
    if (index == BUFFER_RINGS_MAX)
        return;
    rings.buffer_rings[index] = (struct buffer_ring){
        .group = given->bgid, .entries = given->ring_entries, .address = given->ring_addr};
    rings.buffer_rings[index].owner = ring->serial;
    rings.buffer_ring_count = max_u64(rings.buffer_ring_count, index + 1);
    rings.need_watching = true;
}

static void note_numbers(struct engine_thread *thread, uint64_t list, long count, bool are_new)
{
    struct io_uring_rsrc_update item;
    for (long i = 0; i < count && program_read(&item, list + i * sizeof item, sizeof item); i++) {
        struct uring *ring = rings_find(thread, are_new ? item.data : item.offset, !are_new);
        if (!ring || item.offset >= REGISTERED_RINGS_MAX)
            continue;
        thread->buffer_notes.registered_rings[item.offset] = are_new ? ring->serial : 0;
        if (are_new)
            ring->is_registered = true;
        else if (ring->parameters.flags & RING_WITHOUT_DESCRIPTOR)
            forget(ring);
    }
}

static void note_registration(struct engine_thread *thread, const struct system_call *call)
{
    uint32_t opcode = call->arguments[1] & ~RING_REGISTER_BY_NUMBER;
    uint64_t address = call->arguments[2];
    struct uring *ring =
        rings_find(thread, call->arguments[0], call->arguments[1] & RING_REGISTER_BY_NUMBER);
    struct io_uring_buf_reg buffers;
    struct io_uring_params parameters;
    if (!ring)
        return;
    if (opcode == IORING_REGISTER_RING_FDS || opcode == IORING_UNREGISTER_RING_FDS) {
        note_numbers(thread, address, call->result, opcode == IORING_REGISTER_RING_FDS);
    } else if ((opcode == IORING_REGISTER_PBUF_RING || opcode == IORING_UNREGISTER_PBUF_RING) &&
               program_read(&buffers, address, sizeof buffers)) {
        forget_buffer_rings(ring, buffers.bgid);
        if (opcode == IORING_REGISTER_PBUF_RING)
            add_buffer_ring(ring, &buffers);
    } else if (opcode == REGISTER_RESIZE && program_read(&parameters, address, sizeof parameters)) {
        parameters.flags = ring->parameters.flags;
        lay_out(ring, &parameters);
    }
}

static bool concerns_rings(const struct system_call *call)
{
    switch (call->number) {
    case SYS_io_uring_setup:
        return true;
    case SYS_io_uring_register:
    case SYS_munmap:
        return rings.uring_count;
    case SYS_close:
        return find_by_descriptor(call->arguments[0]);
    case SYS_mmap:
        return !(call->arguments[3] & MAP_ANONYMOUS) && find_by_descriptor(call->arguments[4]);
    default:
        return false;
    }
}

void rings_follow(struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    if (call->result < 0 || likely(!concerns_rings(call)))
        return;
    engine_lock();
    struct uring *mapped = call->number == SYS_mmap ? find_by_descriptor(arguments[4]) : NULL;
    if (mapped)
        note_mapping(mapped, arguments[5], call->result);
    else if (call->number == SYS_io_uring_setup)
        add(thread, call->result, arguments[1]);
    else if (call->number == SYS_io_uring_register)
        note_registration(thread, call);
    else if (call->number == SYS_munmap)
        note_unmapping(pages_at(arguments[0], arguments[1]));
    else if (call->number == SYS_close)
        lose_descriptor(arguments[0]);
    engine_unlock();
}
