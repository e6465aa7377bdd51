#include "engine/buffers/ring_requests.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "engine/buffers/rings.h"
#include "engine/engine.h"

#include "engine/buffers/rules.h"

/* Numbers that the oldest supported headers lack. */
enum {
    OP_WAITID = 50,
    OP_BIND = 56,
    OP_EPOLL_WAIT = 59,
    OP_READV_FIXED = 60,
    OP_WRITEV_FIXED = 61,
    OP_PIPE = 62,
    OP_WIDE_NOP = 63,
    OP_WIDE_COMMAND = 64,
    SEND_IS_VECTORIZED = 1 << 5,  /* in `ioprio` */
    TIMEOUT_POINTER_FLAGS = 0x7f, /* those with which a time is known to be passed by address */
    ENTER_BY_OFFSET = 1 << 6,     /* the last arguments lie in a registered area */
};

enum {
    PENDING_SLOTS = 1024
};

static const char call_name[] = "io_uring_enter";

/* By a hash of its user's data, under the engine's lock. One that is displaced goes unchecked. */
struct pending_request {
    uint64_t user_data;
    struct range buffer;
    uint32_t serial; /* of its ring; 0 for a free slot */
    uint32_t place;
    bool is_written;
};

/* With a number of -1 for a request that names no memory, or that is not known. */
static struct system_call call_of(const struct io_uring_sqe *r)
{
    const long fd = r->fd, address = r->addr, second = r->addr2, length = r->len;
    const long flags = r->rw_flags;
    switch (r->opcode) {
    case IORING_OP_READ:
    case IORING_OP_READ_FIXED:
    case IORING_OP_RECV:
        return (struct system_call){SYS_read, {fd, address, address ? length : 0}, 0};
    case IORING_OP_PROVIDE_BUFFERS:
        return (struct system_call){SYS_read, {0, address, length * (uint16_t)fd}, 0};
    case IORING_OP_WRITE:
    case IORING_OP_WRITE_FIXED:
        return (struct system_call){SYS_write, {fd, address, address ? length : 0}, 0};
    case IORING_OP_READV:
    case OP_READV_FIXED:
        return (struct system_call){SYS_readv, {fd, address, length}, 0};
    case IORING_OP_WRITEV:
    case OP_WRITEV_FIXED:
        return (struct system_call){SYS_writev, {fd, address, length}, 0};
    case IORING_OP_SEND:
    case IORING_OP_SEND_ZC:
        if (r->ioprio & SEND_IS_VECTORIZED)
            return (struct system_call){SYS_writev, {fd, address, length}, 0};
        return (struct system_call){SYS_sendto, {fd, address, length, 0, second, r->addr_len}, 0};
    case IORING_OP_SENDMSG:
    case IORING_OP_SENDMSG_ZC:
        return (struct system_call){SYS_sendmsg, {fd, address}, 0};
    case IORING_OP_RECVMSG:
        /* One that repeats puts everything into the buffers that it chooses. */
        return (struct system_call){
            r->ioprio & IORING_RECV_MULTISHOT ? -1 : SYS_recvmsg, {fd, address}, 0};
    case IORING_OP_ACCEPT:
        return (struct system_call){SYS_accept, {fd, address, second}, 0};
    case IORING_OP_CONNECT:
        return (struct system_call){SYS_connect, {fd, address, second}, 0};
    case OP_BIND:
        return (struct system_call){SYS_bind, {fd, address, second}, 0};
    case IORING_OP_OPENAT:
    case IORING_OP_UNLINKAT:
    case IORING_OP_MKDIRAT:
        return (struct system_call){SYS_openat, {fd, address}, 0};
    case IORING_OP_OPENAT2:
        return (struct system_call){SYS_openat2, {fd, address, second, length}, 0};
    case IORING_OP_STATX:
        return (struct system_call){SYS_statx, {fd, address, flags, length, second}, 0};
    case IORING_OP_RENAMEAT:
    case IORING_OP_LINKAT:
    case IORING_OP_SYMLINKAT:
        return (struct system_call){SYS_rename, {address, second}, 0};
    case IORING_OP_GETXATTR:
    case IORING_OP_FGETXATTR:
        return (struct system_call){SYS_fgetxattr, {fd, address, second, length}, 0};
    case IORING_OP_SETXATTR:
    case IORING_OP_FSETXATTR:
        return (struct system_call){SYS_fsetxattr, {fd, address, second, length}, 0};
    case IORING_OP_TIMEOUT:
    case IORING_OP_LINK_TIMEOUT:
        return (struct system_call){
            flags & ~TIMEOUT_POINTER_FLAGS ? -1 : SYS_nanosleep, {address}, 0};
    case IORING_OP_EPOLL_CTL:
        return (struct system_call){SYS_epoll_ctl, {fd, length, second, address}, 0};
    case OP_EPOLL_WAIT:
        return (struct system_call){SYS_epoll_wait, {fd, address, length}, 0};
    case OP_WAITID:
        return (struct system_call){SYS_waitid, {length, fd, second}, 0};
    case OP_PIPE:
        return (struct system_call){SYS_pipe, {address}, 0};
    default:
        return (struct system_call){.number = -1};
    }
}

static void walk_request(const struct buffer_walk *walk, const struct io_uring_sqe *request)
{
    struct system_call call = call_of(request);
    struct buffer_walk inner = *walk;
    /* If the kernel chooses the buffer, the request names no data. */
    inner.window = (struct range){0, request->flags & IOSQE_BUFFER_SELECT ? 0 : UINT64_MAX};
    walk_call(&inner, &call);
}

/* A stretch of a ring's places, which count on through the wrap of a 32-bit number. */
struct request_cursor {
    const struct uring *ring;
    uint32_t place, end;
};

static uint32_t ring_word(uint64_t area, uint32_t offset)
{
    return walk_number(area + offset, sizeof(uint32_t));
}

static bool is_mapped(const struct uring *ring)
{
    return ring && ring->submissions && ring->completions && ring->requests;
}

static bool is_polled(const struct uring *ring)
{
    return ring->parameters.flags & IORING_SETUP_SQPOLL;
}

static bool next_request(struct request_cursor *cursor, struct io_uring_sqe *out)
{
    const struct io_uring_params *parameters = &cursor->ring->parameters;
    if (cursor->place == cursor->end)
        return false;
    uint32_t index = cursor->place++ & (parameters->sq_entries - 1);
    if (!(parameters->flags & RING_WITHOUT_ARRAY))
        index = ring_word(cursor->ring->submissions, parameters->sq_off.array + index * 4);
    uint64_t each = sizeof *out << !!(parameters->flags & IORING_SETUP_SQE128);
    if (index >= parameters->sq_entries ||
        !program_read(out, cursor->ring->requests + index * each, sizeof *out))
        return false;
    if ((parameters->flags & RING_MIXES_REQUESTS) && cursor->place != cursor->end &&
        (out->opcode == OP_WIDE_NOP || out->opcode == OP_WIDE_COMMAND))
        cursor->place++;
    return true;
}

/* Those that the kernel has not taken yet, and that it will take in a call that offers @count. */
static struct request_cursor waiting_requests(const struct uring *ring, uint32_t count)
{
    const struct io_uring_params *parameters = &ring->parameters;
    count = is_polled(ring) ? parameters->sq_entries : min_u64(count, parameters->sq_entries);
    if (parameters->flags & RING_REWINDS)
        return (struct request_cursor){ring, 0, count};
    uint32_t head = ring_word(ring->submissions, parameters->sq_off.head);
    uint32_t tail = ring_word(ring->submissions, parameters->sq_off.tail);
    return (struct request_cursor){ring, head, head + min_u64(count, tail - head)};
}

static struct pending_request *slot_of(const struct uring *ring, uint64_t user_data)
{
    return &ring->pending[hash_u64(user_data) % PENDING_SLOTS];
}

/* Of a list of buffers, only the first is kept. It is empty if no completion need come. */
static struct range awaited_buffer(const struct io_uring_sqe *request,
                                   const struct system_call *call)
{
    struct iovec buffer = {(void *)call->arguments[1], call->arguments[2]};
    bool is_list = call->number == SYS_readv || call->number == SYS_writev;
    bool is_plain =
        call->number == SYS_read || call->number == SYS_write || call->number == SYS_sendto;
    if (!(is_list || is_plain) || !buffer.iov_len || request->opcode == IORING_OP_PROVIDE_BUFFERS ||
        (request->flags & (IOSQE_BUFFER_SELECT | IOSQE_CQE_SKIP_SUCCESS)) ||
        (is_list && !program_read(&buffer, call->arguments[1], sizeof buffer)))
        return (struct range){0};
    return range_at((uintptr_t)buffer.iov_base, buffer.iov_len);
}

/* A request without a buffer takes its slot too, lest its completion be taken for an older one's.
 */
static void note_pending(struct uring *ring, const struct io_uring_sqe *request, uint32_t place)
{
    struct system_call call = call_of(request);
    struct pending_request pending = {request->user_data, awaited_buffer(request, &call),
                                      ring->serial, place,
                                      call.number == SYS_read || call.number == SYS_readv};
    engine_lock();
    if (!ring->pending)
        ring->pending = engine_allocate(PENDING_SLOTS * sizeof *ring->pending);
    *slot_of(ring, request->user_data) = pending;
    engine_unlock();
}

/* Under the lock: steps over the next completion that has not been seen. If that is of a pending
 * request and has moved data, *@out is the request, and else its `serial` is 0. */
static bool next_completion(struct uring *ring, struct pending_request *out)
{
    const struct io_uring_params *parameters = &ring->parameters;
    uint32_t tail = ring_word(ring->completions, parameters->cq_off.tail);
    if (tail - ring->seen_tail > parameters->cq_entries && ring->pending)
        memset(ring->pending, 0, PENDING_SLOTS * sizeof *ring->pending);
    if (tail - ring->seen_tail > parameters->cq_entries || !ring->pending)
        ring->seen_tail = tail;
    if (ring->seen_tail == tail)
        return false;
    struct io_uring_cqe completion = {0};
    uint64_t each = sizeof completion << !!(parameters->flags & IORING_SETUP_CQE32);
    uint32_t index = ring->seen_tail++ & (parameters->cq_entries - 1);
    program_read(&completion, ring->completions + parameters->cq_off.cqes + index * each,
                 sizeof completion);
    struct pending_request *slot = slot_of(ring, completion.user_data);
    out->serial = 0;
    if (slot->serial == ring->serial && slot->user_data == completion.user_data) {
        if (completion.res > 0)
            *out = *slot;
        slot->serial = 0;
    }
    return true;
}

/* The program may have seen these completions, and freed their buffers with every right. */
static void skip_completions(struct uring *ring)
{
    struct pending_request ended;
    engine_lock();
    while (next_completion(ring, &ended))
        continue;
    engine_unlock();
}

static struct uring *ring_of(struct engine_thread *thread, const struct system_call *call)
{
    struct uring *ring =
        rings_find(thread, call->arguments[0], call->arguments[3] & IORING_ENTER_REGISTERED_RING);
    return is_mapped(ring) ? ring : NULL;
}

/* A polled ring's requests may have ended before they are seen, so ring_requests_catch_up has them.
 */
static void submit(const struct buffer_walk *walk, struct uring *ring, uint32_t count)
{
    struct buffer_notes *notes = &walk->thread->buffer_notes;
    notes->request_count = 0;
    if (is_polled(ring))
        return;
    skip_completions(ring);
    struct request_cursor cursor = waiting_requests(ring, count);
    notes->first_request = cursor.place;
    notes->request_count = cursor.end - cursor.place;
    struct buffer_walk ahead = walk_ahead(walk);
    for (struct io_uring_sqe request; next_request(&cursor, &request);) {
        walk_request(&ahead, &request);
        if (!(ring->parameters.flags & RING_MIXES_COMPLETIONS))
            note_pending(ring, &request, cursor.place - 1);
    }
}

void shape_ring_requests(const struct buffer_walk *walk, uint64_t value)
{
    const struct buffer_notes *notes = &walk->thread->buffer_notes;
    struct uring *ring = ring_of(walk->thread, walk->call);
    if (!ring)
        return;
    if (walk->pass == PASS_NOTED) {
        submit(walk, ring, value);
        return;
    }
    struct request_cursor cursor = {ring, notes->first_request, notes->first_request};
    if (walk->pass == PASS_READ)
        cursor.end += min_u64(notes->request_count, walk->window.end);
    else
        cursor = waiting_requests(ring, value);
    bool is_linked = false;
    for (struct io_uring_sqe request; next_request(&cursor, &request);) {
        /* A request that waits for others may send what they have yet to read. */
        if (walk->pass != PASS_USED || !(is_linked || (request.flags & IOSQE_IO_DRAIN)))
            walk_request(walk, &request);
        is_linked = request.flags & (IOSQE_IO_LINK | IOSQE_IO_HARDLINK);
    }
}

/* Only a thread that waits for completions is the one that acts on them. Another could see them,
 * and free their buffers, before this call returns. */
void ring_requests_each_completed(struct engine_thread *thread, const struct system_call *call,
                                  buffer_visitor *visit)
{
    const struct buffer_notes *notes = &thread->buffer_notes;
    bool has_waited = (call->arguments[3] & IORING_ENTER_GETEVENTS) && (int)call->arguments[2];
    struct uring *ring = has_waited ? ring_of(thread, call) : NULL;
    for (bool has_more = ring && !is_polled(ring); has_more;) {
        struct pending_request ended;
        engine_lock();
        has_more = next_completion(ring, &ended);
        engine_unlock();
        if (has_more && ended.serial && ended.buffer.start && range_size(ended.buffer) &&
            ended.place - notes->first_request >= notes->request_count)
            visit(thread,
                  &(struct system_call_buffer){call_name, "buf", ended.buffer, ended.is_written});
    }
}

/* Each thread tells before it moves the mark, so that none goes on before the telling is done. */
static bool catch_up_with_requests(const struct buffer_walk *walk, struct uring *ring)
{
    uint32_t told = ring->told_tail;
    uint32_t tail = ring_word(ring->submissions, ring->parameters.sq_off.tail);
    if (told == tail)
        return false;
    struct request_cursor cursor = {ring, tail - min_u64(tail - told, ring->parameters.sq_entries),
                                    tail};
    for (struct io_uring_sqe request; next_request(&cursor, &request);)
        walk_request(walk, &request);
    atomic_compare_exchange_strong(&ring->told_tail, &told, tail);
    return true;
}

static bool catch_up_with_buffers(const struct buffer_walk *walk, struct buffer_ring *ring)
{
    struct io_uring_buf buffer;
    uint16_t told = ring->told_tail;
    uint16_t tail = walk_number(MEMBER_AT(ring->address, struct io_uring_buf_ring, tail));
    if (told == tail)
        return false;
    for (uint16_t place = tail - min_u64((uint16_t)(tail - told), ring->entries); place != tail;
         place++)
        if (program_read(&buffer, ring->address + (place & (ring->entries - 1)) * sizeof buffer,
                         sizeof buffer))
            walk_bytes(walk, buffer.addr, buffer.len, FILLED);
    atomic_compare_exchange_strong(&ring->told_tail, &told, tail);
    return true;
}

bool ring_requests_catch_up(struct engine_thread *thread, buffer_visitor *visit)
{
    const struct buffer_walk walk = walk_ahead(&(struct buffer_walk){
        .thread = thread, .visit = visit, .call_name = call_name, .parameter = "buf"});
    bool has_news = false;
    for (uint32_t i = 0, count = rings.uring_count; i < count; i++) {
        struct uring *ring = &rings.urings[i];
        if (ring->serial && is_polled(ring) && is_mapped(ring))
            has_news |= catch_up_with_requests(&walk, ring);
    }
    for (uint32_t i = 0, count = rings.buffer_ring_count; i < count; i++)
        if (rings.buffer_rings[i].owner && rings.buffer_rings[i].address)
            has_news |= catch_up_with_buffers(&walk, &rings.buffer_rings[i]);
    return has_news;
}

void shape_ring_parameters(const struct buffer_walk *walk, uint64_t value)
{
    struct io_uring_params parameters;
    walk_bytes(walk, value, sizeof parameters, COPIED | OUT);
    walk_bytes(walk, MEMBER_AT(value, struct io_uring_params, flags), USED);
    walk_bytes(walk, MEMBER_AT(value, struct io_uring_params, resv), USED);
    if (walk->pass == PASS_WRITTEN && program_read(&parameters, value, sizeof parameters)) {
        struct range own = rings_own_completions(&parameters);
        walk_bytes(walk, own.start, range_size(own), FILLED);
    }
}

void shape_ring_wait(const struct buffer_walk *walk, uint64_t value)
{
    long flags = walk->call->arguments[3];
    struct io_uring_getevents_arg given = {.sigmask = value};
    if (flags & ENTER_BY_OFFSET)
        return;
    if (flags & IORING_ENTER_EXT_ARG) {
        walk_bytes(walk, value, sizeof given, COPIED);
        if (!program_read(&given, value, sizeof given))
            return;
    }
    walk_bytes(walk, given.sigmask, sizeof(uint64_t), IN);
    walk_bytes(walk, given.ts, sizeof(struct timespec), IN);
}

/* The kernel pins these buffers, and touches them only for a request that names them. */
static void shape_fixed_buffers(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, walk->count * sizeof(struct iovec), IN);
    if (walk->pass == PASS_OFFERED && walk->count <= KERNEL_VECTORS_MAX)
        for (uint64_t at = value; at < value + walk->count * sizeof(struct iovec);
             at += sizeof(struct iovec))
            walk_bytes(walk, walk_number(MEMBER_AT(at, struct iovec, iov_base)),
                       walk_number(MEMBER_AT(at, struct iovec, iov_len)), ROOM);
}

/* The kernel cuts the count to the number of operations that it has, and insists on zeros. */
static void shape_known_operations(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t count = walk->pass == PASS_WRITTEN
                         ? walk_number(MEMBER_AT(value, struct io_uring_probe, ops_len))
                         : 0;
    walk_bytes(walk, value,
               sizeof(struct io_uring_probe) + count * sizeof(struct io_uring_probe_op), BOTH);
}

/* clang-format off */
#define WITH_LIST(code, u, type) REQUEST(code, MANY(arg, u, type), INT(nr_args))
#define WITH_ONE(code, u, type) REQUEST(code, ONE(arg, u, type), INT(nr_args))

static const struct request_rule register_rows[] = {
    REQUEST(IORING_REGISTER_BUFFERS, SHAPED(arg, IN, fixed_buffers), INT(nr_args)),
    REQUEST(IORING_REGISTER_PROBE, SHAPED(arg, BOTH, known_operations), INT(nr_args)),
    WITH_LIST(IORING_REGISTER_FILES, IN, int),
    WITH_ONE(IORING_REGISTER_FILES_UPDATE, IN, struct io_uring_files_update),
    WITH_ONE(IORING_REGISTER_EVENTFD, IN, int),
    WITH_ONE(IORING_REGISTER_EVENTFD_ASYNC, IN, int),
    WITH_ONE(IORING_REGISTER_IOWQ_MAX_WORKERS, BOTH, uint32_t[2]),
    WITH_LIST(IORING_REGISTER_RING_FDS, BOTH, struct io_uring_rsrc_update),
    WITH_LIST(IORING_UNREGISTER_RING_FDS, IN, struct io_uring_rsrc_update),
    WITH_ONE(IORING_REGISTER_PBUF_RING, IN, struct io_uring_buf_reg),
    WITH_ONE(IORING_UNREGISTER_PBUF_RING, COPIED, struct io_uring_buf_reg),
};
const struct request_table ring_register_requests =
    REQUEST_TABLE(1, RING_REGISTER_BY_NUMBER, register_rows, UNKNOWN, INT(nr_args));
/* clang-format on */
