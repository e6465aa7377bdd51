#include "engine/services/writes.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include "base/syscall.h"
#include "engine/buffers/ring_requests.h"
#include "engine/buffers/rings.h"
#include "engine/linux/buffers.h"

enum {
    ADVICE_GUARD_INSTALL = 102 /* which the oldest supported headers lack */
};

static bool discards_pages(int advice)
{
    return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_REMOVE ||
           advice == ADVICE_GUARD_INSTALL;
}

static void tell_pages(uint64_t start, uint64_t bytes)
{
    writes_tell_memory(start, align_up(bytes, PAGE_BYTES), WRITE_BY_MAPPING);
}

static void tell_remapping(const struct system_call *call)
{
    const long *arguments = call->arguments;
    uint64_t kept = call->result == arguments[0] ? align_up(arguments[1], PAGE_BYTES) : 0;
    if ((uint64_t)arguments[2] > kept)
        tell_pages(call->result + kept, arguments[2] - kept);
    if (arguments[3] & MREMAP_DONTUNMAP)
        tell_pages(arguments[0], arguments[1]);
}

static void tell_mapping(const struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    if (call->number == SYS_mmap) {
        tell_pages(call->result, arguments[1]);
    } else if (call->number == SYS_mremap) {
        tell_remapping(call);
    } else if (call->number == SYS_brk) {
        uint64_t old_end = align_up(thread->old_break, PAGE_BYTES);
        if ((uint64_t)call->result > old_end)
            tell_pages(old_end, call->result - old_end);
    } else if (call->number == SYS_madvise) {
        if (discards_pages(arguments[2]))
            tell_pages(arguments[0], arguments[1]);
    } else if (call->number == SYS_remap_file_pages) {
        tell_pages(arguments[0], arguments[1]);
    } else if (call->number == SYS_shmat) {
        struct shmid_ds segment = {0};
        RAW_SYSCALL(shmctl, arguments[0], IPC_STAT, (long)&segment);
        tell_pages(call->result, segment.shm_segsz);
    }
}

static void tell_buffer(struct engine_thread *thread, const struct system_call_buffer *buffer)
{
    PROBE_TELL(memory_written, thread, buffer->bytes, WRITE_BY_SYSTEM_CALL);
}

bool writes_catch_up(struct engine_thread *thread)
{
    return unlikely(rings.need_watching) && engine.probe->memory_written &&
           ring_requests_catch_up(thread, tell_buffer);
}

/* A probe that only looks at buffers still needs io_uring's rings to be followed. */
static bool are_buffers_followed(void)
{
    return engine.probe->memory_written || engine.probe->before_system_call;
}

void writes_before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (!are_buffers_followed())
        return;
    if (call->number == SYS_brk)
        thread->old_break = RAW_SYSCALL(brk, 0);
    buffers_begin_call(thread, call, tell_buffer);
}

void writes_after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (!are_buffers_followed())
        return;
    if (call->result >= 0 && engine.probe->memory_written)
        tell_mapping(thread, call);
    buffers_end_call(thread, call, tell_buffer);
    writes_catch_up(thread);
}
