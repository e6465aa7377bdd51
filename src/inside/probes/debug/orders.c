#include "probes/debug/orders.h"

#include <fcntl.h>
#include <string.h>

#include "base/syscall.h"
#include "base/text.h"
#include "engine/cache/regions.h"
#include "engine/load/loader.h"
#include "engine/services/stops.h"
#include "engine/services/writes.h"
#include "probes/check/marks.h"
#include "probes/check/shadow.h"
#include "probes/debug/registers.h"
#include "probes/debug/session.h"
#include "probes/debug/watches.h"
#include "probes/heap/routines.h"
#include "probes/undefined/requests.h"
#include "probes/undefined/undefined.h"

static struct engine_thread *find_thread(uint32_t tid)
{
    THREADS_EACH (other)
        if (stops_includes(other) && other->tid == tid)
            return other;
    return NULL;
}

/* The oldest comes first. Records are used again, so their own order is not that. */
static int64_t list_threads(uint64_t first, union desk_data *data)
{
    int64_t count = 0;
    THREADS_EACH (thread) {
        if (!stops_includes(thread))
            continue;
        uint64_t place = -first;
        THREADS_EACH (other)
            place += stops_includes(other) && other->debug->serial < thread->debug->serial;
        if (place < ARRAY_COUNT(data->tids)) {
            data->tids[place] = thread->tid;
            count++;
        }
    }
    return count;
}

static int64_t serve_registers(struct debug_order order, struct debug_registers *registers)
{
    struct engine_thread *other = find_thread(order.value);
    if (!other)
        return -ESRCH;
    if (order.verb == ORDER_GET_REGISTERS)
        memcpy(registers, &other->debug->shown, sizeof *registers);
    else if (session_fetch(other))
        registers_change(other->debug, registers);
    else
        return -EBUSY;
    return 0;
}

static int64_t read_memory(struct range bytes, uint8_t *out)
{
    uint64_t address = bytes.start;
    for (uint64_t count; address != bytes.end; address += count, out += count) {
        count = min_u64(bytes.end - address, PAGE_BYTES - address % PAGE_BYTES);
        if (!program_read(out, address, count))
            break;
    }
    return (int64_t)(address - bytes.start);
}

/* The kernel lets this file write to private pages that are read-only, as it lets ptrace. */
static bool force_write(struct range bytes, const uint8_t *from)
{
    long fd = RAW_SYSCALL(open, (long)"/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
    long written = RAW_SYSCALL(pwrite64, fd, (long)from, range_size(bytes), bytes.start);
    RAW_SYSCALL(close, fd);
    return written == (long)range_size(bytes);
}

static int64_t write_memory(struct range bytes, const uint8_t *from)
{
    if (bytes.start >= bytes.end)
        return bytes.start == bytes.end ? 0 : -EFAULT;
    if (!program_write_untold(bytes.start, from, range_size(bytes)) && !force_write(bytes, from))
        return -EFAULT;
    writes_tell_memory(bytes.start, range_size(bytes), WRITE_BY_ENGINE);
    engine_lock();
    regions_invalidate(bytes);
    engine_unlock();
    return 0;
}

static int64_t list_routines(union desk_data *data)
{
    size_t count = 0;
    for (; count < ARRAY_COUNT(data->routines) && routines[count].name; count++) {
        struct debug_routine *out = &data->routines[count];
        out->address = (uintptr_t)routines[count].function;
        text_copy(out->name, sizeof out->name, routines[count].name);
    }
    return (int64_t)count;
}

/* Returns whether undefined bits are known at all. */
static int64_t get_bits(struct engine_thread *thread, struct range bytes, struct debug_byte *out)
{
    for (uint64_t address = bytes.start; address != bytes.end; address++) {
        union operand_bits bits = {0};
        struct byte_origin lanes[LANES_MAX];
        if (mirror_is_on)
            contents_load(undefined_enter(thread), range_at(address, 1), &bits, lanes);
        *out++ = (struct debug_byte){bits.bytes[0], !shadow_allows(address, 1) ||
                                                        !program_read(&(char){0}, address, 1)};
    }
    return mirror_is_on;
}

static int64_t mark(struct engine_thread *thread, struct range bytes, enum debug_mark how)
{
    engine_lock();
    if (how != MARK_DEFINED_IF_ALLOWED)
        marks_set(thread, bytes, how == MARK_FORBIDDEN);
    if (how == MARK_UNDEFINED)
        requests_undefine(thread, bytes);
    else if (how != MARK_FORBIDDEN)
        requests_define(bytes);
    engine_unlock();
    return how == MARK_FORBIDDEN && shadow_allows(bytes.start, 1) ? -ENOTSUP : 0;
}

int64_t orders_carry_out(struct engine_thread *thread, struct debug_order order,
                         union desk_data *data)
{
    struct range bytes = range_at(order.address, order.bytes);
    struct range piece = range_at(order.address, min_u64(order.bytes, sizeof data->bytes));
    switch (order.verb) {
    case ORDER_THREADS:
        return list_threads(order.address, data);
    case ORDER_GET_REGISTERS:
    case ORDER_SET_REGISTERS:
        return serve_registers(order, &data->registers);
    case ORDER_READ:
        return read_memory(piece, data->bytes);
    case ORDER_WRITE:
        return write_memory(piece, data->bytes);
    case ORDER_AUXILIARY:
        return read_memory(loader_auxiliary_vector(), data->bytes);
    case ORDER_ROUTINES:
        return list_routines(data);
    case ORDER_SET_BREAKPOINT:
        steering_set_trap(order.address, order.value);
        return 0;
    case ORDER_ADD_WATCH:
        return watches_add(bytes, order.value) ? 0 : -ENOSPC;
    case ORDER_REMOVE_WATCH:
        return watches_remove(bytes, order.value) ? 0 : -ENOENT;
    case ORDER_LOCATE:
        check_errors_locate(order.address, &data->place);
        return 0;
    case ORDER_GET_BITS:
        return get_bits(thread,
                        range_at(order.address, min_u64(order.bytes, ARRAY_COUNT(data->states))),
                        data->states);
    case ORDER_MARK:
        return mark(thread, bytes, order.value);
    default:
        return -EINVAL;
    }
}
